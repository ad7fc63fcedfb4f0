// What nearly every command loads. The bundler makes each entry import this, and so keeps it in one file: split by who
// uses which part, it would be fifty, and Node takes longer to link those than a short command takes to run.
import "../lib/pool/doubts.ts";
import "../lib/pool/reader.ts";
import "../lib/proxies/pool-text.ts";
import "../lib/proxies/site.ts";
import "../lib/runtime/environment.ts";
import "./flags.ts";
import "./proxy-table.ts";
import "./session.ts";
