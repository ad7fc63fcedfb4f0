import { once } from "node:events";
import { createServer } from "node:http";

/** A server on loopback that notes each request. Assign to `answer`: text, JSON, or a function that may reply by itself. */
export async function startVendor(answer: unknown = "") {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url, vendor.url);
    // Asked as a proxy, it stands in for one.
    if (!request.url.startsWith("/")) response.setHeader("Via", "1.1 vendor");
    vendor.requests.push({ path: url.pathname + url.search, headers: request.headers });
    const body = typeof vendor.answer === "function" ? await vendor.answer(url, response, request) : vendor.answer;
    if (typeof body === "string") response.end(body);
    else if (body && body !== response) response.end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const vendor = {
    answer,
    port,
    url: `http://127.0.0.1:${port}`,
    requests: [],
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
  return vendor;
}
