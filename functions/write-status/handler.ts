import * as z from "zod";
import { messageOf, UsageError } from "../../lib/errors.ts";
import { answer, lambdaHandler, type LambdaHost } from "../../lib/runtime/lambda.ts";
import type { Answer } from "../../lib/runtime/middleware.ts";
import { perform } from "../../lib/runtime/perform.ts";
import { parseUpdates } from "./update-file.ts";
import { writeStatus } from "./job.ts";
import type { Submission } from "./update.ts";

const message = z.object({
  messageId: z.string(),
  body: z.string(),
  attributes: z.object({ MessageGroupId: z.string().optional() }).optional(),
});
const queueEvent = z.object({ Records: z.array(message) });

export const handler = lambdaHandler(writeStatus, (event, host) => {
  const batch = queueEvent.safeParse(event);
  // A direct call is as much a sender's traffic as a message is, so it is measured too.
  return batch.success ? answerQueue(batch.data, host) : answer(writeStatus, event, host, { measured: true });
});

/** SQS deletes every message that the reply does not name, so it names each one that is not known to be done. */
async function answerQueue({ Records }: z.infer<typeof queueEvent>, host: LambdaHost): Promise<Answer> {
  const report = await perform(writeStatus, { ...host, scheduled: true }, { updates: Records.map(submissionOf) });
  const failed = Records.filter((_, index) => (report.result.results[index]?.outcome ?? "failed") === "failed");
  const reply = { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  return { reply, report, scheduled: true };
}

function submissionOf({ messageId, body, attributes }: z.infer<typeof message>): Submission {
  const [place, group] = [`message ${messageId}`, attributes?.MessageGroupId];
  try {
    const [only, ...more] = parseUpdates(body, place);
    if (!only || more.length > 0) throw new UsageError(`${place}: a message must hold exactly one update.`);
    return { ...only, group };
  } catch (error) {
    return { place, group, fault: messageOf(error) };
  }
}
