// What a key means, on any layout.

export const FOUND_KEYS = [..."ABCDEFGHIJKLMNOP"];
// Letters follow the digits. U is for undo, and Q lies where AZERTY has its A.
export const CLOSEST_KEYS = [..."123456789RSTVWXY"];

/** The `action` and perhaps the `position` that a key stands for, or null. */
export function meaningOf({ code, key, shiftKey }) {
  if (key === "Backspace") return { action: "undo" };

  // What is typed comes first: AZERTY needs Shift for a digit. Failing that, the key's place counts.
  // It does not on the pad, whose keys are arrows while NumLock is off.
  const isDigit = /^[0-9]$/.test(key);
  const digit = isDigit ? key : /^Digit([0-9])$/.exec(code)?.[1];
  if (digit === "0") return { action: "cant-tell" };
  if (digit) return { action: shiftKey && !isDigit ? "found" : "closest", position: digit - 1 };

  const isOtherScript = /^[^\x00-\x7f]$/.test(key);
  const letter = isOtherScript ? /^Key([A-Z])$/.exec(code)?.[1] : key.toUpperCase();
  if (letter === "U") return { action: "undo" };
  if (CLOSEST_KEYS.includes(letter)) {
    return { action: shiftKey ? "found" : "closest", position: CLOSEST_KEYS.indexOf(letter) };
  }
  return FOUND_KEYS.includes(letter) ? { action: "found", position: FOUND_KEYS.indexOf(letter) } : null;
}
