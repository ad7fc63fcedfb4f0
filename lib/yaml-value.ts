import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  Scalar,
  type ScalarTag,
} from "yaml";
import { MEBIBYTE } from "./text.ts";

export const MAX_DEPTH = 100;
export const TOO_DEEP = `nested deeper than the limit of ${MAX_DEPTH} levels`;
const MAX_ALIASED_LENGTH = 8 * MEBIBYTE;

/** Ends the reading. `offset` is where in the text the cause lies. */
export type Refuse = (offset: number, cause: string) => never;

type Fields = Record<string, unknown>;

interface Converted {
  readonly value: unknown;
  /** Its levels of nesting, with aliases written out. */
  readonly depth: number;
}

/**
 * Turns the documents of one file into plain values, each in a single pass. An alias shares its anchor's value.
 * The library's `toJS` and `uniqueKeys` take time by the square of the number of aliases and keys, and its
 * `maxAliasCount` counts aliases but not what they stand for.
 */
export function valueConverter(refuse: Refuse, asKubectl: boolean): (document: Document.Parsed) => unknown {
  const anchors = new Map<string, Converted & { length: number }>();
  let aliasedLength = 0;
  let documentStart = 0;
  let tags: Document["schema"]["tags"] = [];

  /** To kubectl, a key without quotes is read as a value would be, and then written out: `on` becomes "true". */
  function keyOf(node: unknown): string {
    const text = String(convert(node).value);
    if (!asKubectl || !isScalar(node) || node.type !== Scalar.PLAIN || node.tag) return text;
    const tag = tags.find((it): it is ScalarTag => it.default === true && it.test?.test(text) === true);
    const resolved = tag?.resolve(text, () => {}, {});
    const value = isScalar(resolved) ? resolved.value : resolved;
    return typeof value === "boolean" || typeof value === "number" ? String(value) : text;
  }

  function convert(node: unknown): Converted {
    if (isPair(node)) return convertMap([node]);
    if (!isNode(node)) return { value: null, depth: 0 };
    const [start = 0, end = 0] = node.range ?? [];
    if (isAlias(node)) return followAlias(node.source, start);
    // An alias inside its own anchor has no end.
    const anchor = { value: null as unknown, depth: 0, length: Infinity };
    if (node.anchor) anchors.set(node.anchor, anchor);
    const aliasedBefore = aliasedLength;
    const converted = convertContent(node);
    if (converted.depth > MAX_DEPTH) refuse(start, TOO_DEEP);
    return Object.assign(anchor, converted, { length: end - start + aliasedLength - aliasedBefore });
  }

  function followAlias(name: string, offset: number): Converted {
    const anchor =
      anchors.get(name) ??
      refuse(offset, "not valid YAML: an alias has no anchor above it. Put quotes around text that starts with *");
    aliasedLength += anchor.length;
    if (aliasedLength <= MAX_ALIASED_LENGTH) return anchor;
    return refuse(offset, `its aliases stand for more than the limit of ${MAX_ALIASED_LENGTH / MEBIBYTE} MiB`);
  }

  function convertContent(node: Node): Converted {
    if (isMap(node)) return convertMap(node.items);
    if (!isSeq(node)) return { value: (node as Scalar).value, depth: 0 };
    const items = node.items.map(convert);
    return {
      value: items.map(({ value }) => value),
      depth: items.reduce((most, it) => Math.max(most, it.depth + 1), 0),
    };
  }

  /** A map's own key wins over a merged one, and an earlier merged one over a later. */
  function convertMap(pairs: readonly Pair[]): Converted {
    // Without a prototype until it is filled, so that __proto__ is a key like any other.
    const fields = Object.create(null) as Fields;
    const ownKeys = new Set<string>();
    let depth = 0;
    for (const pair of pairs) {
      const key = keyOf(pair.key);
      const keyNode = isScalar(pair.key) ? pair.key : undefined;
      // Charts often repeat a label, and Helm allows it. A repeated kind is two objects that have run together.
      if (ownKeys.has(key) && (!asKubectl || key === "kind")) {
        const cure = asKubectl ? "Is a --- missing above this object?" : "Keep one";
        refuse(keyNode?.range?.[0] ?? 0, `not valid YAML: this key is given twice. ${cure}`);
      }
      if (key !== "<<") ownKeys.add(key);
      const { value, depth: below } = convert(pair.value);
      depth = Math.max(depth, below + 1);
      if (key === "<<" && keyNode?.type === Scalar.PLAIN) {
        for (const source of [value].flat()) mergeInto(fields, source);
      } else {
        fields[key] = value;
      }
    }
    return { value: Object.setPrototypeOf(fields, Object.prototype) as Fields, depth };
  }

  function mergeInto(fields: Fields, source: unknown): void {
    if (!source || Object.getPrototypeOf(source) !== Object.prototype) {
      refuse(documentStart, "not valid YAML: a merge key (<<) in this document is not given a map");
    }
    for (const name of Object.keys(source)) if (!(name in fields)) fields[name] = (source as Fields)[name];
  }

  return ({ contents, range, schema }) => {
    tags = schema.tags;
    anchors.clear();
    documentStart = range[0];
    return convert(contents).value;
  };
}
