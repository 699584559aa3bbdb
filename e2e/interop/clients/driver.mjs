// The same as driver.py. `connect(url, timeoutMs, onProgress)` resolves to `call(tool, arguments) -> result`.
import { createInterface } from "node:readline";

export async function drive(connect) {
  for await (const line of createInterface(process.stdin)) {
    const order = JSON.parse(line);
    let progress = 0;
    const outcome = await connect(new URL(order.url), order.timeout * 1000, () => progress++)
      .then((call) => call(order.tool, order.arguments))
      .then((result) => ({ text: result.content[0].text }))
      .catch((error) => ({ raised: String(error) }));
    console.log(JSON.stringify({ ...outcome, progress }));
  }
  process.exit();
}
