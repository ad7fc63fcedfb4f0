// A stand-in for Uptime Kuma, faults included. test/integration/kuma/transcripts.test.ts holds it to recordings of real servers.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { Server } from "socket.io";

export const ADMIN = { username: "admin", password: "dummy-Passw0rd!" };

const NULL_COLUMNS = `name type description parent url hostname port keyword proxyId docker_host authMethod headers body
  basic_auth_user basic_auth_pass pushToken databaseConnectionString kafkaProducerSaslOptions kafkaProducerBrokers
  httpBodyEncoding oauth_auth_method dns_resolve_type dns_resolve_server jsonPath expectedValue mqttTopic mqttPassword`.split(
  /\s+/,
);

const COLUMNS = {
  ...Object.fromEntries(NULL_COLUMNS.map((column) => [column, null])),
  method: "GET",
  interval: 20,
  retryInterval: 0,
  maxretries: 0,
  timeout: 0,
  active: true,
  ignoreTls: false,
  upsideDown: false,
  expiryNotification: true,
  gamedigGivenPortOnly: true,
  maxredirects: 10,
  resendInterval: 0,
  packetSize: 56,
  accepted_statuscodes: ["200-299"],
  notificationIDList: {},
};

export const COLUMNS_OF_2 = {
  conditions: [],
  bearer_token: null,
  jsonPathOperator: null,
  mqttCheckType: "keyword",
  snmpVersion: "2c",
  snmpOid: null,
  rabbitmqNodes: null,
  ping_count: 1,
  ping_numeric: true,
  ping_per_request_timeout: 2,
  domainExpiryNotification: false,
  saveErrorResponse: true,
  responseMaxLength: 1024,
  screenshot_delay: 0,
};

/** What 1.23 says, and the key that 2.x sends in its place. */
const WORDS = {
  added: ["Added Successfully.", "successAdded"],
  deleted: ["Deleted Successfully.", "successDeleted"],
  paused: ["Paused Successfully.", "successPaused"],
  resumed: ["Resumed Successfully.", "successResumed"],
  badPassword: ["Incorrect username or password.", "authIncorrectCreds"],
  badToken: ["Invalid token.", "authInvalidToken"],
};

export async function startStandIn({ version = "2.5.3", disableAuth = false, loginsLeft = 20, token = "a.b.c" } = {}) {
  const v2 = !version.startsWith("1.");
  const v3 = version.startsWith("3.");
  const columns = { ...COLUMNS, ...(v2 && COLUMNS_OF_2) };
  const rows = new Map();
  const tags = [];
  const notifications = [];
  let links = [];
  const pages = new Map();
  const lastId = { monitor: 0, link: 0, notification: 0, page: 0, section: 0 };
  const cookie = `better-auth.session_token=${token}`;

  const say = (ok, words) => (v2 ? { ok, msg: WORDS[words][1], msgi18n: true } : { ok, msg: WORDS[words][0] });
  const childrenOf = (id) => [...rows.values()].filter((row) => row.parent === id);
  const groupIsActive = (row) =>
    row.parent === null || (rows.get(row.parent).active && groupIsActive(rows.get(row.parent)));
  const show = (row) => ({
    ...row,
    active: row.active && groupIsActive(row),
    forceInactive: !groupIsActive(row),
    childrenIDs: childrenOf(row.id).map(({ id }) => id),
    includeSensitiveData: true,
    tags: links
      .filter((link) => link.monitor_id === row.id)
      .map(({ id, ...link }) => ({ ...tags[link.tag_id - 1], ...link, id: v2 ? undefined : id })),
  });
  const list = () => Object.fromEntries([...rows.values()].map((row) => [row.id, show(row)]));

  const publicPage = ({ sections }) => ({
    publicGroupList: sections.map((section) => ({
      ...section,
      monitorList: section.monitorList
        .filter(({ id }) => rows.has(id))
        .map(({ id, sendUrl, url }) => ({ id, sendUrl, ...(sendUrl && { url: url ?? rows.get(id).url }) })),
    })),
  });
  const cached = new Map();

  const http = createServer(async (request, response) => {
    const page = pages.get(/^\/api\/status-page\/([^/?]+)/.exec(request.url)?.[1]);
    if (page) {
      const fresh = JSON.stringify(publicPage(page));
      if (request.headers["x-apicache-bypass"]) return response.end(fresh);
      return response.end(cached.get(request.url) ?? cached.set(request.url, fresh).get(request.url));
    }
    if (v3 && request.url === "/api/auth/ok") return response.end('{"ok":true}');
    if (!v3 || request.url !== "/api/auth/sign-in/username") return response.end("<html></html>");
    if (!isDeepStrictEqual(await json(request), ADMIN)) return response.writeHead(401).end("{}");
    response.writeHead(200, { "set-cookie": `${cookie}; Path=/; HttpOnly` }).end("{}");
  });
  const io = new Server(http);
  const user = () => io.to("user");
  const sendList = () => user().emit("monitorList", list());
  const sendChange = (id) => (v2 ? user().emit("updateMonitorIntoList", { [id]: show(rows.get(id)) }) : sendList());

  const beats = new Map();
  const checking = new Map();
  /** It fetches only what a test serves on loopback. Any other check passes at once, and once. */
  function startChecks(id) {
    clearInterval(checking.get(id));
    const row = rows.get(id);
    if (!row?.active || row.type === "push") return;
    const isServed = /^http:\/\/127\.0\.0\.1:\d{4,5}\//.test(row.url);
    async function check() {
      const time = new Date(Date.now() + 1).toISOString().replace("T", " ").replace("Z", "");
      const reply = isServed ? await fetch(row.url).catch(() => undefined) : { ok: true, status: 200 };
      const failure = reply ? `Request failed with status code ${reply.status}` : "connect ECONNREFUSED";
      beats.set(id, { monitorID: id, status: reply?.ok ? 1 : 0, time, msg: reply?.ok ? "200 - OK" : failure });
      user().emit("heartbeat", beats.get(id));
    }
    void check();
    if (isServed) checking.set(id, setInterval(check, row.interval * 1000).unref());
  }

  const sqlError = (values, cause) => new Error(`insert into \`monitor\` values ${JSON.stringify(values)} - ${cause}`);
  const foreignKeyError = (values) => sqlError(values, "SQLITE_CONSTRAINT: FOREIGN KEY constraint failed");

  function store(row, monitor) {
    if (!v2 && monitor.interval < 20) throw new Error("Interval cannot be less than 20 seconds");
    if (monitor.parent && !rows.has(monitor.parent)) throw foreignKeyError(monitor);
    rows.set(row.id, { ...row, notificationIDList: {} });
    // The row is written first, so it stays when a link fails.
    for (const [id, linked] of Object.entries(monitor.notificationIDList ?? {})) {
      if (linked && !notifications.some((each) => each.id === Number(id))) throw foreignKeyError(id);
      if (linked) rows.get(row.id).notificationIDList[id] = true;
    }
    sendChange(row.id);
    startChecks(row.id);
  }

  const switchTo = (active, words) => (id, ack) => {
    if (!rows.has(id)) throw new Error("You do not own this monitor.");
    rows.get(id).active = active;
    sendChange(id);
    startChecks(id);
    ack(say(true, words));
  };

  const handlers = {
    getMonitorList(ack) {
      sendList();
      ack({ ok: true });
    },
    getMonitor(id, ack) {
      if (!rows.has(id)) throw new Error(`Cannot read properties of null (reading '${v2 ? "id" : "toJSON"}')`);
      ack({ ok: true, monitor: show(rows.get(id)) });
    },
    add(monitor, ack) {
      const unknown = Object.keys(monitor).find((key) => key !== "id" && !(key in columns));
      if (unknown) throw sqlError(monitor, `SQLITE_ERROR: table monitor has no column named ${unknown}`);
      if (v2 && !monitor.conditions) throw sqlError(monitor, "SQLITE_CONSTRAINT: NOT NULL constraint failed");
      const id = monitor.id ?? ++lastId.monitor;
      store({ ...columns, ...monitor, id }, monitor);
      ack({ ...say(true, "added"), monitorID: id });
    },
    editMonitor(monitor, ack) {
      if (!rows.has(monitor.id)) throw new Error("Cannot read properties of null (reading 'user_id')");
      const known = Object.entries(monitor).filter(([key]) => key in columns && key !== "active");
      store({ ...rows.get(monitor.id), port: null, proxyId: null, ...Object.fromEntries(known) }, monitor);
      ack({ ok: true, msg: "Saved.", monitorID: monitor.id });
    },
    // Each monitor has one beat here, which lasts as long as its id does.
    getMonitorBeats: (id, _, ack) => ack({ ok: true, data: rows.has(id) ? [{ id }] : [] }),
    pauseMonitor: switchTo(false, "paused"),
    resumeMonitor: switchTo(true, "resumed"),
    deleteMonitor(id, ...rest) {
      for (const child of childrenOf(id)) {
        child.parent = null;
        if (v2 && rest[0] === true) {
          rows.delete(child.id);
          user().emit("deleteMonitorFromList", child.id);
        } else if (v2) sendChange(child.id);
      }
      rows.delete(id);
      startChecks(id);
      links = links.filter((link) => link.monitor_id !== id);
      if (!v2 && rest.length > 1) return;
      rest.at(-1)(say(true, "deleted"));
      if (v2) user().emit("deleteMonitorFromList", id);
      else sendList();
    },
    getTags: (ack) => ack({ ok: true, tags }),
    addTag({ name, color }, ack) {
      tags.push({ id: tags.length + 1, name, color });
      ack({ ok: true, tag: tags.at(-1) });
    },
    addMonitorTag(tag_id, monitor_id, value, ack) {
      if (!rows.has(monitor_id) || !tags[tag_id - 1]) throw foreignKeyError(value);
      links.push({ id: ++lastId.link, tag_id, monitor_id, value });
      if (v2) sendChange(monitor_id);
      ack(say(true, "added"));
    },
    deleteMonitorTag(tagId, monitorId, value, ack) {
      links = links.filter((link) => !(link.tag_id === tagId && link.monitor_id === monitorId && link.value === value));
      ack(say(true, "deleted"));
    },
    editMonitorTag(tagId, monitorId, value, ack) {
      links = links.map((link) => (link.tag_id === tagId && link.monitor_id === monitorId ? { ...link, value } : link));
      ack({ ok: true });
    },
    addStatusPage(title, slug, ack) {
      pages.set(slug, { config: { id: ++lastId.page, slug, title, icon: "/icon.svg" }, sections: [] });
      ack({ ok: true });
    },
    deleteStatusPage: (slug, ack) => ack({ ok: pages.delete(slug) }),
    getStatusPage(slug, ack) {
      if (!pages.has(slug)) throw new Error("No slug?");
      ack({ ok: true, config: pages.get(slug).config });
    },
    saveStatusPage(slug, config, icon, given, ack) {
      const page = pages.get(slug);
      page.config = { ...config, icon };
      const sections = given.map(({ id = ++lastId.section, name }) => ({ id, name, monitorList: [] }));
      // There is no transaction, so a monitor that has gone leaves its section half written.
      for (const [at, section] of sections.entries()) {
        page.sections = [...page.sections.filter(({ id }) => id !== section.id), section];
        for (const { id, sendUrl, url } of given[at].monitorList) {
          if (!rows.has(id)) throw foreignKeyError(id);
          section.monitorList.push({ id, sendUrl: Number(sendUrl ?? 0), url: v2 ? url : undefined });
        }
      }
      page.sections = sections;
      cached.clear();
      ack({ ok: true });
    },
    addNotification({ name, isDefault = false }, _, ack) {
      notifications.push({ id: ++lastId.notification, name, isDefault });
      ack({ ok: true, id: lastId.notification });
    },
    deleteNotification(id, ack) {
      notifications.splice(
        notifications.findIndex((each) => each.id === id),
        1,
      );
      for (const row of rows.values()) delete row.notificationIDList[id];
      ack({ ok: true });
    },
  };

  function admit(socket, confirm) {
    socket.join("user");
    if (!v2) confirm();
    sendList();
    socket.emit("info", { serverTimezone: "UTC", version });
    socket.emit("notificationList", notifications);
    for (const event of ["proxyList", "dockerHostList", ...(v2 ? ["remoteBrowserList"] : [])]) socket.emit(event, []);
    socket.emit("statusPageList", Object.fromEntries([...pages.values()].map(({ config }) => [config.id, config])));
    for (const id of rows.keys()) socket.emit("heartbeatList", id, beats.has(id) ? [beats.get(id)] : [], false);
    if (v2) confirm();
  }

  function listenForLogin(socket) {
    socket.on("login", ({ username, password }, ack) => {
      if (loginsLeft-- <= 0) ack({ ok: false, msg: "Too frequently, try again later." });
      else if (username === ADMIN.username && password === ADMIN.password)
        admit(socket, () => ack({ ok: true, token }));
      else ack(say(false, "badPassword"));
    });
    socket.on("loginByToken", (given, ack) =>
      given === token ? admit(socket, () => ack({ ok: true })) : ack(say(false, "badToken")),
    );
    socket.on("needSetup", (ack) => ack(false));
  }

  function listen(socket) {
    if (!v3) listenForLogin(socket);
    for (const [event, handle] of Object.entries(handlers)) {
      socket.on(event, (...args) => {
        try {
          if (!socket.rooms.has("user")) throw new Error("You are not logged in.");
          handle(...args);
        } catch (error) {
          args.at(-1)({ ok: false, msg: error.message });
        }
      });
    }
  }

  io.on("connection", (socket) => {
    const greet = () => {
      socket.emit("info", { serverTimezone: "UTC" });
      listen(socket);
      if (v3 && (disableAuth || socket.request.headers.cookie?.includes(cookie))) {
        socket.emit("session", ADMIN.username);
        admit(socket, () => {});
      } else if (disableAuth) admit(socket, () => socket.emit("autoLogin"));
      else if (v2) socket.emit("loginRequired");
    };
    if (!v2) return greet();
    // 2.x reads a setting before it listens, and what arrives meanwhile is lost.
    const timer = setTimeout(greet, options.greetAfterMillis);
    socket.on("disconnect", () => clearTimeout(timer));
  });

  const options = { greetAfterMillis: 5 };
  await once(http.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${http.address().port}`, options, stop: () => io.close() };
}
