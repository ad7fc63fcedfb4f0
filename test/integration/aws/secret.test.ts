import { expect, it, onTestFinished, vi } from "vitest";
import { readSecret } from "../../../lib/secret.ts";
import { awsEnv } from "../../support/dynamo.ts";
import { startTarget } from "../../support/target.ts";

it("drops the last line break of a parameter that was stored from a file", async () => {
  const aws = await startTarget({
    respond: (_, response) => response.end(JSON.stringify({ Parameter: { Value: " s3cret \n" } })),
  });
  onTestFinished(() => aws.stop());
  for (const [name, value] of Object.entries({ ...awsEnv(aws.origin), AWS_PROFILE: undefined }))
    vi.stubEnv(name, value);
  expect(await readSecret({ ssm: "/password" }, { directory: "/" })).toBe(" s3cret ");
});
