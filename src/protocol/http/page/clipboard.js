// Copies text, and writes cells as the tab-separated text that spreadsheets paste.

/** A spreadsheet takes these as the start of a formula, also after blanks and in their full-width forms. */
const FORMULA = /^(?:[\t\r]|\s*[=+\-@＝＋－＠])/;

function field(cell, isNumber) {
  if (cell === null) return "";
  const value = cell.start ?? cell;
  const text = !isNumber && FORMULA.test(value) ? `'${value}` : value;
  return text === "" || /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/**
 * NULL is an empty field, and an empty text is `""`. An apostrophe keeps a text from running as a formula.
 * @param {import("./catalog.js").Column[]} columns
 * @param {import("./result.js").Cell[][]} rows
 * @param {boolean} withNames whether the columns' names come first
 * @returns {string}
 */
export function cellsAsText(columns, rows, withNames) {
  const lines = rows.map((row) => row.map((cell, index) => field(cell, columns[index].kind === "number")));
  if (withNames) lines.unshift(columns.map(({ name }) => field(name, false)));
  return lines.map((fields) => fields.join("\t")).join("\n");
}

/**
 * Says whether the browser allowed it. Call it from a click or a key.
 * @type {(text: string) => Promise<boolean>}
 */
export async function copyText(text) {
  let isCopied = false;
  const provide = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    isCopied = true;
  };
  // This way comes first, since `navigator.clipboard` exists only on loopback and over TLS.
  document.addEventListener("copy", provide);
  document.execCommand("copy");
  document.removeEventListener("copy", provide);
  if (isCopied) return true;
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
