import {
  Composer,
  type CST,
  type Document,
  type ErrorCode,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type ScalarTag,
} from "yaml";
import { UsageError } from "./errors.ts";
import { count } from "./text.ts";
import { MAX_DEPTH, type Refuse, TOO_DEEP, valueConverter } from "./yaml-value.ts";

/** The parser's time and memory go by the number of values and lines, whatever their size. */
const MAX_VALUES = 250_000;
const MAX_LINES = 500_000;

export interface YamlDocument {
  readonly value: unknown;
  /** `file:line` of the key at `path`, or of the nearest one above it that is there. */
  placeOf(path: readonly PropertyKey[]): string;
}

interface Options {
  /** Reads scalars and repeated keys as kubectl and Helm do. */
  readonly asKubectl?: boolean;
}

/** The library's own messages quote the text. */
const CAUSES: Partial<Record<ErrorCode, string>> = {
  BAD_DIRECTIVE: "a line that starts with % is no YAML directive",
  BAD_DQ_ESCAPE: "a backslash in double quotes starts an escape. Use single quotes",
  BAD_INDENT: "the indentation does not line up, or a bracket above is not closed",
  BAD_SCALAR_START: "put quotes around text that starts with this character",
  BLOCK_AS_IMPLICIT_KEY: "the next line is indented too far, or a value with a colon and a space needs quotes",
  MISSING_CHAR: "a closing quote or bracket, a comma, a colon or a space is missing",
  MULTILINE_IMPLICIT_KEY: "a key needs a colon and a space after it, on the same line",
  NON_STRING_KEY: "a key must be plain text. Is a {{ template }} not filled in?",
  TAB_AS_INDENT: "indent with spaces, not tabs",
  TAG_RESOLVE_FAILED: "this tag is not known. Put quotes around text that starts with !",
};

/** What comes along when YAML is copied from a page, and breaks it in a way that is hard to see. */
const PASTED = [
  [/^```/m, ". Remove the ``` lines"],
  [/\u00a0/, ". The file has no-break spaces: type plain ones"],
] as const;

/** kubectl and Helm read YAML 1.1, in which 0644 is octal and `yes` is true. */
const KUBECTL_TAGS = [
  scalarTag("int", /^[-+]?0[0-7]+$/, (text) => parseInt(text, 8)),
  scalarTag("int", /^[-+]?[1-9]\d*(_\d+)+$/, (text) => Number(text.replaceAll("_", ""))),
  scalarTag("int", /^0b[01]+$/, Number),
  scalarTag("bool", /^(y|Y|yes|Yes|YES|on|On|ON)$/, () => true),
  scalarTag("bool", /^(n|N|no|No|NO|off|Off|OFF)$/, () => false),
];

function scalarTag(type: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag {
  return { tag: `tag:yaml.org,2002:${type}`, default: true, test, resolve };
}

/** The documents that are not empty. JSON is YAML too. An error never quotes the text, which may hold a secret. */
export function parseYaml(text: string, name: string, { asKubectl = false }: Options = {}): YamlDocument[] {
  const excess = excessOf(text);
  if (excess) throw new UsageError(`${name}: ${excess}`);
  const lineCounter = new LineCounter();
  lineCounter.addNewLine(0);
  const placeAt = (offset: number): string => `${name}:${lineCounter.linePos(offset).line}`;
  const refuse: Refuse = (offset, cause) => {
    const pasted = PASTED.find(([mark]) => cause.startsWith("not valid") && mark.test(text))?.[1] ?? "";
    throw new UsageError(`${placeAt(offset)}: ${cause}${pasted}`);
  };
  const valueOf = valueConverter(refuse, asKubectl);

  function read(document: Document.Parsed): YamlDocument {
    // An unknown tag is only a warning, and would change a value without a word.
    const error = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (error) refuse(error.pos[0], `not valid YAML: ${CAUSES[error.code] ?? "check the indentation and quotes here"}`);
    return { value: valueOf(document), placeOf: (path) => placeAt(offsetOf(document, path)) };
  }

  // YAML also ends a line at a lone CR, which the library does not.
  const yaml = text.replaceAll(/\r\n?/g, "\n");
  const composer = new Composer({
    stringKeys: true,
    uniqueKeys: false,
    customTags: (tags) => (asKubectl ? [...KUBECTL_TAGS, ...tags] : tags),
  });
  const documents = composer.compose(tokensOf(yaml, new Parser(lineCounter.addNewLine), refuse));
  return Array.from(documents, read).filter(({ value }) => value !== null);
}

/** The same for objects as kubectl or jq prints them. */
export function parseObjectFile(text: string, name: string, options?: Options): YamlDocument[] {
  try {
    // Parsing JSON as YAML takes a hundred times as long.
    return [{ value: JSON.parse(text) as unknown, placeOf: (path) => name + indexesIn(path) }];
  } catch {
    // JSON objects one after another get the marker that YAML wants. It may share their line.
    return parseYaml(text.replace(/(\}[\r\n]+)\{(?!\{)/g, "$1--- {"), name, options);
  }
}

/** JSON.parse tells no lines, so an object is known by its place in the arrays and Lists around it. */
function indexesIn([step, ...rest]: readonly PropertyKey[]): string {
  if (typeof step === "number") return `[${step}]${indexesIn(rest)}`;
  return step === "items" ? indexesIn(rest) : "";
}

/** Parsing takes seconds at these sizes, so the marks that start a value are counted without it. */
function excessOf(text: string): string | undefined {
  for (const [pattern, most, unit] of [
    [/[,[{]|[-:?]\s/g, MAX_VALUES, "YAML value"],
    [/\r\n?|\n/g, MAX_LINES, "line"],
  ] as const) {
    for (let found = 1; pattern.test(text); found++) {
      if (found > most) return `more than the limit of ${count(most, unit)}`;
    }
  }
  return undefined;
}

/** The text's documents as tokens. What is too deep is refused before it is built. */
function* tokensOf(text: string, parser: Parser, refuse: Refuse): Generator<CST.Token> {
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "error")
        refuse(token.offset, "not valid YAML: this does not belong here. Check the indentation and quotes");
      yield token;
    }
    // The stack also holds the document and a scalar.
    if (parser.stack.length > MAX_DEPTH + 2) refuse(parser.offset, TOO_DEEP);
  }
  yield* parser.end();
}

function offsetOf(document: Document.Parsed, path: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    const item = isSeq(node) ? node.items[Number(step)] : undefined;
    const found = pair?.key ?? item;
    if (!isNode(found)) break;
    offset = found.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}
