// A request as a command for a POSIX shell.

const LONGEST_ARGUMENT = 30_000; // Linux allows 128 KiB, and a character may take four bytes

/** Within single quotes nothing is special but the quote itself. */
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Control and invisible characters are spelt out, as a terminal would act on them or hide them. */
function visibleJson(value) {
  const spell = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spaced = JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");
  return spaced.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => found.split("").map(spell).join(""));
}

/** The key is only named: the shell takes it from the environment. */
export function curlCommand(address, { json, body }, withKey) {
  const data = quote(json ? visibleJson(json) : body);
  const isLong = data.length > LONGEST_ARGUMENT;
  return [
    `${isLong ? `printf %s ${data} |\n` : ""}curl ${quote(new URL(address, location).href)}`,
    withKey && '-H "Authorization: Bearer $BOOSTYARD_API_KEY"',
    json && "-H 'Content-Type: application/json'",
    isLong ? "--data-binary @-" : `--data-raw ${data}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
