import type { Fields } from "./kuma.ts";

interface MonitorType {
  /** The first version of Kuma that has it. */
  readonly since?: string;
  /** The fields that say what is checked. Kuma's form leaves values in the others, whatever the type. */
  readonly target: readonly string[];
  /** Besides the target. A field that has a default is never missing. */
  readonly needs?: readonly string[];
  readonly defaults?: Fields;
}

const URL_TARGET = { target: ["url"] };
const HOST_TARGET = { target: ["hostname"] };
const PORT_TARGET = { target: ["hostname", "port"] };
const DATABASE_TARGET = { target: ["databaseConnectionString"] };
const SERVICE_TARGET = { target: ["system_service_name"] };

export const MONITOR_TYPES: ReadonlyMap<unknown, MonitorType> = new Map(
  Object.entries<MonitorType>({
    http: URL_TARGET,
    keyword: { ...URL_TARGET, needs: ["keyword"] },
    "json-query": { ...URL_TARGET, needs: ["expectedValue"], defaults: { jsonPath: "$" } },
    "real-browser": URL_TARGET,
    "websocket-upgrade": { ...URL_TARGET, since: "2.1", defaults: { accepted_statuscodes: ["1000"] } },
    "grpc-keyword": { target: ["grpcUrl"], needs: ["keyword", "grpcServiceName", "grpcMethod"] },
    port: PORT_TARGET,
    ping: { ...HOST_TARGET, defaults: { timeout: 10 } },
    "tailscale-ping": HOST_TARGET,
    dns: { target: ["hostname", "dns_resolve_server"], defaults: { port: 53, dns_resolve_server: "1.1.1.1" } },
    group: { target: [] },
    push: { target: [], needs: ["pushToken"] },
    manual: { target: [], since: "2.0" },
    docker: { target: ["docker_host", "docker_container"] },
    "system-service": { ...SERVICE_TARGET, since: "2.1" },
    pm2: { ...SERVICE_TARGET, since: "2.5" },
    mqtt: { target: ["hostname", "port", "mqttTopic"] },
    "kafka-producer": {
      target: ["kafkaProducerBrokers", "kafkaProducerTopic"],
      needs: ["kafkaProducerMessage"],
      defaults: { timeout: 1 },
    },
    rabbitmq: { target: ["rabbitmqNodes"], needs: ["rabbitmqUsername", "rabbitmqPassword"], since: "2.0" },
    smtp: { ...PORT_TARGET, since: "2.0" },
    snmp: { target: ["hostname", "port", "snmpOid"], since: "2.0", defaults: { port: 161, timeout: 5 } },
    ntp: {
      ...PORT_TARGET,
      since: "2.5",
      defaults: {
        port: 123,
        interval: 300,
        ntpStratumThreshold: 5,
        ntpTimeOffsetThreshold: 1000,
        ntpRootDispersionThreshold: 500,
      },
    },
    "sip-options": { ...PORT_TARGET, since: "2.1" },
    radius: { ...PORT_TARGET, needs: ["radiusUsername", "radiusPassword", "radiusSecret"], defaults: { port: 1812 } },
    steam: PORT_TARGET,
    gamedig: { ...PORT_TARGET, needs: ["game"] },
    // Which of the two it uses depends on its subtype.
    globalping: { target: ["hostname", "url"], since: "2.1", defaults: { subtype: "ping", location: "world" } },
    postgres: DATABASE_TARGET,
    mysql: DATABASE_TARGET,
    sqlserver: DATABASE_TARGET,
    mongodb: DATABASE_TARGET,
    redis: DATABASE_TARGET,
    oracledb: { ...DATABASE_TARGET, since: "2.3" },
  }),
);

const MAX_DEFAULT_TIMEOUT_SECONDS = 48;
/** Kuma's Kafka check fails on options that are null. */
export const NO_SASL = { mechanism: "None" };

/** What Kuma's form fills in, by the version that brought each field. Its database's own defaults are unusable. */
const FORM_DEFAULTS: Record<string, Fields> = {
  "1.23": {
    active: true,
    description: "",
    method: "GET",
    httpBodyEncoding: "json",
    accepted_statuscodes: ["200-299"],
    maxredirects: 10,
    maxretries: 0,
    resendInterval: 0,
    expiryNotification: false,
    packetSize: 56,
    dns_resolve_type: "A",
    oauth_auth_method: "client_secret_basic",
    gamedigGivenPortOnly: true,
    kafkaProducerBrokers: [],
    kafkaProducerSaslOptions: NO_SASL,
  },
  "2.0": {
    conditions: [],
    jsonPath: "$",
    jsonPathOperator: "==",
    mqttCheckType: "keyword",
    snmpVersion: "2c",
    rabbitmqNodes: [],
    ping_count: 3,
    ping_numeric: true,
    ping_per_request_timeout: 2,
  },
  "2.1": { domainExpiryNotification: true, saveErrorResponse: true, responseMaxLength: 1024 },
  "2.5": { screenshot_delay: 0 },
};

/** `since` is a major and a minor number. */
export function isAtLeast(version: string, since: string): boolean {
  const [major = 0, minor = 0] = version.split(".", 2).map(Number);
  const [sinceMajor = 0, sinceMinor = 0] = since.split(".").map(Number);
  return major === sinceMajor ? minor >= sinceMinor : major > sinceMajor;
}

/** The values that Kuma's form would give a monitor with these fields. Any other field starts empty or off. */
export function formDefaults(fields: Fields, version: string): Fields {
  const ofType = MONITOR_TYPES.get(fields["type"])?.defaults;
  const interval = Number(fields["interval"] ?? ofType?.["interval"] ?? 60);
  const timeout = Math.min(MAX_DEFAULT_TIMEOUT_SECONDS, Math.ceil(interval * 0.8));
  const ofVersion = Object.entries(FORM_DEFAULTS).filter(([since]) => isAtLeast(version, since));
  const common = ofVersion.reduce<Fields>((all, [, defaults]) => Object.assign(all, defaults), {});
  const viaGlobalping = fields["type"] === "globalping" && GLOBALPING.get(fields["subtype"] ?? "ping");
  return { ...common, interval, retryInterval: interval, timeout, ...ofType, ...viaGlobalping };
}

const GLOBALPING = new Map<unknown, Fields>([
  ["ping", { protocol: "ICMP", port: 80 }],
  ["dns", { protocol: "UDP", port: 53 }],
]);

/** The fields without which a check of this type can only fail. */
export function requiredFields({ type, subtype }: Fields): string[] {
  if (type === "globalping") return [subtype === "http" ? "url" : "hostname"];
  const { target = [], needs = [], defaults = {} } = MONITOR_TYPES.get(type) ?? {};
  return [...target, ...needs].filter((field) => !(field in defaults));
}

function targetFields(fields: Fields): readonly string[] {
  return MONITOR_TYPES.get(fields["type"])?.target ?? ["url", "hostname", "port"];
}

/** Less any login, which says nothing of the target and must not reach a hash that others can read. */
function placeOf(value: unknown): string {
  return JSON.stringify(value || "").replaceAll(/(?<=\/\/)[^/]*@|(?<=(?:password|pwd)=)[^;&"]*/gi, "");
}

/** Equal for two monitors that make the same kind of check of the same thing. */
export function targetOf(fields: Fields): string {
  return [fields["type"], ...targetFields(fields).map((field) => placeOf(fields[field]))].join(" ");
}

/** Whether a monitor has a spec's type, name and target, as far as the spec gives one. */
export function fitsSpec(monitor: Fields, spec: Fields): boolean {
  return (
    hasTypeAndName(monitor, spec) &&
    targetFields(spec).every((field) => !(field in spec) || placeOf(spec[field]) === placeOf(monitor[field]))
  );
}

export function hasTypeAndName(monitor: Fields, spec: Fields): boolean {
  return monitor["type"] === spec["type"] && String(monitor["name"]).trim() === String(spec["name"]).trim();
}
