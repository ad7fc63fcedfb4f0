/** Asks once for each key. Later callers share that answer or, if it is a promise, that failure. */
export function oncePerKey<T, Key = string>(ask: (key: Key) => T): (key: Key) => T {
  const answers = new Map<Key, T>();
  return (key) => {
    let answer = answers.get(key);
    if (answer === undefined) answers.set(key, (answer = ask(key)));
    return answer;
  };
}
