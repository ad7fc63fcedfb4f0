import type { Fields } from "../../lib/kuma/kuma.ts";

const names = (list: string): string[] => list.trim().split(/\s+/);

/*
 * The monitor fields of Kuma 2.5 that a spec may set. Kuma turns any key into a column, `id` and `user_id` and their
 * other spellings included, so a list of refused keys could never be whole.
 */

export const TEXT_FIELDS = names(`
  url hostname method body httpBodyEncoding keyword jsonPath jsonPathOperator expectedValue subtype location protocol
  ipFamily wsSubprotocol authMethod authDomain authWorkstation basic_auth_user oauth_client_id oauth_token_url
  oauth_scopes oauth_audience oauth_auth_method tlsCa tlsCert expectedTlsAlert dns_resolve_type dns_resolve_server
  docker_container databaseQuery grpcUrl grpcProtobuf grpcMethod grpcServiceName grpcBody grpcMetadata mqttTopic
  mqttSuccessMessage mqttCheckType mqttUsername mqttWebsocketPath radiusUsername radiusCalledStationId
  radiusCallingStationId kafkaProducerTopic kafkaProducerMessage rabbitmqUsername snmpOid snmpVersion smtpSecurity game
  system_service_name`);

export const NUMBER_FIELDS = names(`
  interval retryInterval resendInterval maxretries timeout port maxredirects packetSize ping_count
  ping_per_request_timeout responseMaxLength screenshot_delay ntpStratumThreshold ntpTimeOffsetThreshold
  ntpRootDispersionThreshold`);

export const ID_FIELDS = names("parent proxyId docker_host remote_browser");

export const SWITCH_FIELDS = names(`
  active ignoreTls upsideDown invertKeyword expiryNotification domainExpiryNotification retryOnlyOnStatusCodeFailure
  cacheBust saveResponse saveErrorResponse grpcEnableTls gamedigGivenPortOnly kafkaProducerSsl
  kafkaProducerAllowAutoTopicCreation ping_numeric wsIgnoreSecWebsocketAcceptHeader`);

export function defaultOf(field: string, defaults: Fields): unknown {
  return defaults[field] ?? (SWITCH_FIELDS.includes(field) ? false : null);
}

/** These come only from a Secret. */
export const SECRET_FIELDS = names(`
  basic_auth_pass bearer_token oauth_client_secret tlsKey pushToken databaseConnectionString radiusPassword radiusSecret
  mqttPassword rabbitmqPassword gamedigToken kafkaProducerSaslOptions`);

/** These may come from a Secret. */
export const FROM_SECRET_FIELDS = [...SECRET_FIELDS, ...TEXT_FIELDS, "headers"];

/** What a check sends that may be secret, and the fields that say where it goes. */
export const SENT_FIELDS = [
  ...SECRET_FIELDS.filter((field) => field !== "pushToken"),
  ...names("headers body grpcBody grpcMetadata"),
];
export const DESTINATION_FIELDS = names(`
  type url hostname port grpcUrl oauth_token_url databaseConnectionString kafkaProducerBrokers rabbitmqNodes proxyId`);

/** A pattern for the names of keys whose values are secret. */
export const SECRET_KEY = "key|token|secret|pass|pwd|auth|sig|jwt|session|credential|code|app_?id";

const URLS_WITH_SECRET = [
  /\/\/[^/]*@/,
  new RegExp(`[?&#][^=&]*(${SECRET_KEY})[^=&]*=`, "i"),
  // No list of names is whole, so any value counts but a short word or number.
  /:\/\/\S*[?&#]([^=&\s"]*=)?(?!([a-z]{0,6}|\d{0,3})([&#\s"]|$))[^=&#\s"]+=*([&#\s"]|$)/,
  // A webhook has its token in the path: a long run with a digit in it, or a UUID.
  /:\/\/[^/\s]+\/\S*?((?=[a-z]*\d)[a-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})/i,
];

export function hasUrlWithSecret(value: unknown): boolean {
  const text = JSON.stringify(value ?? "");
  // The patterns would take too long over a huge value.
  if (text.length > 2000) return text.includes("//");
  return URLS_WITH_SECRET.some((pattern) => pattern.test(text));
}

/** Whether a value may be secret, so that it is never printed, nor shown to another namespace. */
export function isSecret(field: string, value: unknown): boolean {
  if (SECRET_FIELDS.includes(field) || SENT_FIELDS.includes(field)) return true;
  return field !== "name" && hasUrlWithSecret(value);
}
