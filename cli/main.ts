import { Command, CommanderError } from "commander";
import { messageOf, UsageError } from "../lib/errors.ts";
import { printableLines } from "../lib/printable.ts";
import manifest from "../package.json" with { type: "json" };
import { complain, EXIT, printJson } from "./output.ts";
import { COMMAND_NAMES, exampleLines, loadCommand, TASKS } from "./tasks.ts";

const program = new Command("rounds").description(manifest.description).version(manifest.version).exitOverride();
program.configureOutput({ outputError }).configureHelp({ subcommandTerm: (command) => command.name() });
const [first = ""] = process.argv.slice(2);
const needsOne = COMMAND_NAMES.includes(first);
for (const [task, commands] of Object.entries(TASKS)) {
  program.commandsGroup(`${task}:`);
  for (const help of commands.filter(([name]) => name === first || !needsOne)) {
    const [name, page] = help;
    const command = await loadCommand(name);
    const examples = exampleLines(help).join("\n  ");
    command.addHelpText("after", `\nExamples:\n  ${examples}\n\nIn the manual: docs/reference/${page}`);
    program.addCommand(command.exitOverride().configureOutput({ outputError }));
  }
}
program.helpCommand("help [command]", "Show a command's flags and examples");

// A reader such as `head` may leave early, and that is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return;
  complain("error", `the output could not be written: ${error.message}`);
  process.exitCode = EXIT.failed;
});
// A log that is closed, or on a full disk, must not stop the jobs.
process.stderr.on("error", () => undefined);

/** Commander quotes the value that it refuses, and that may be a password or a URL with one. */
function outputError(message: string, write: (text: string) => void): void {
  const text = message
    .replace(/ argument '.*' is invalid\./s, " is invalid:")
    .replace(/(unknown (?:option|command) '(?:-\w|[\w-]*)).*'/s, "$1'");
  write(printableLines(text));
}

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else {
    const errors = error instanceof UsageError ? error.message.split("\n") : [messageOf(error)];
    if (program.commands.some((command) => command.getOptionValue("json"))) printJson({ errors });
    for (const message of errors) complain("error", message);
    process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.failed;
  }
}
