import { MINUTE, SECOND } from "../../lib/clock.ts";
import type { MetricAlarm, Queue } from "../../lib/runtime/declaration.ts";
import { logicalId, ref, type Resource, type Resources } from "./cloudformation.ts";
import { functionMetric, jobMetric, type Metric, queueMetric } from "./metrics.ts";
import { deployedName, type Deployment, type DeployedFunction } from "./deployment.ts";
import { deadLetterQueueName } from "./queues.ts";
import { WEB } from "./web.ts";

interface Alarm {
  readonly name: string;
  /** What the notification says: what is wrong, and where to look. */
  readonly description: string;
  readonly rule: object;
}

const PERIOD_SECONDS = 300;

export function alarmsOf(deployment: Deployment): Alarm[] {
  return [
    ...deployment.functions.map((lambda) => (lambda.job === WEB ? webFailing : failing)(deployment, lambda)),
    ...deployment.functions.filter(({ everyMillis }) => everyMillis).map((lambda) => silent(deployment, lambda)),
    ...deployment.jobs.flatMap(({ name, aws }) => (aws.alarms ?? []).map((alarm) => declared(deployment, name, alarm))),
    ...deployment.functions.flatMap(({ name, queue }) => (queue ? deadLetters(deployment, queue, name) : [])),
  ];
}

export const alarmTopic = ({ aws }: Deployment): string | object => aws.alarmTopic ?? ref("AlarmTopic");

export function alarmResources(deployment: Deployment): Resources {
  const topic = alarmTopic(deployment);
  const alarms = alarmsOf(deployment).map((alarm): [string, Resource] => [
    logicalId(alarm.name, "Alarm"),
    {
      Type: "AWS::CloudWatch::Alarm",
      Properties: {
        AlarmName: deployedName(deployment, alarm),
        AlarmDescription: alarm.description,
        AlarmActions: [topic],
        OKActions: [topic],
        ComparisonOperator: "GreaterThanThreshold",
        TreatMissingData: "notBreaching",
        ...alarm.rule,
      },
    },
  ]);
  const { alarmTopic: given, alarmEmail: Endpoint } = deployment.aws;
  return {
    ...(!given && { AlarmTopic: { Type: "AWS::SNS::Topic", Properties: { TopicName: `${deployment.name}-alarms` } } }),
    ...(Endpoint && {
      AlarmEmail: { Type: "AWS::SNS::Subscription", Properties: { TopicArn: topic, Protocol: "email", Endpoint } },
    }),
    ...Object.fromEntries(alarms),
  };
}

/** Lambda's own count, since a run that crashes or times out emits nothing. One bad run wakes nobody. */
function failing(deployment: Deployment, lambda: DeployedFunction): Alarm {
  const periodSeconds = (lambda.everyMillis ?? MINUTE) / SECOND;
  return {
    name: `${lambda.name}-failing`,
    description: `${lambda.name} keeps failing. The cause is in the log group /aws/lambda/${deployedName(deployment, lambda)}.`,
    rule: {
      ...over(functionMetric(deployment, lambda, "Errors"), "Sum", periodSeconds),
      Threshold: 0,
      DatapointsToAlarm: 3,
      EvaluationPeriods: 5,
    },
  };
}

/** A 5xx that the function returns is no error to Lambda. This counts both, over long periods, as callers may be few. */
function webFailing(deployment: Deployment, lambda: DeployedFunction): Alarm {
  const rule = over(functionMetric(deployment, lambda, "Url5xxCount"), "Sum");
  return {
    ...failing(deployment, lambda),
    rule: { ...rule, Threshold: 0, DatapointsToAlarm: 2, EvaluationPeriods: 3 },
  };
}

function silent(deployment: Deployment, { name, job }: DeployedFunction): Alarm {
  return {
    name: `${name}-silent`,
    description: `No scheduled run of ${name} has finished for 15 minutes. Check its schedule, and Lambda's throttles.`,
    rule: {
      ...over(jobMetric(deployment, job.name, "Succeeded"), "SampleCount"),
      ComparisonOperator: "LessThanThreshold",
      Threshold: 1,
      EvaluationPeriods: 3,
      TreatMissingData: "breaching",
    },
  };
}

function declared(deployment: Deployment, job: string, alarm: MetricAlarm): Alarm {
  const { name, description, metric, statistic, periodSeconds, rule } = alarm;
  return {
    name,
    description,
    rule: { ...over(jobMetric(deployment, job, metric), statistic, periodSeconds), ...rule },
  };
}

function deadLetters(deployment: Deployment, queue: Queue, consumer: string): Alarm {
  const name = deadLetterQueueName(deployment, queue);
  return {
    name: `${queue.name}-dead-letters`,
    description: `${consumer} gave up on messages. They are in the queue ${name}, and its log says why.`,
    rule: {
      ...over(queueMetric(name, "ApproximateNumberOfMessagesVisible"), "Maximum"),
      Threshold: 0,
      EvaluationPeriods: 1,
    },
  };
}

function over({ namespace, name, dimensions }: Metric, Statistic: string, Period = PERIOD_SECONDS): object {
  const Dimensions = Object.entries(dimensions).map(([Name, Value]) => ({ Name, Value }));
  return { Namespace: namespace, MetricName: name, Dimensions, Statistic, Period };
}
