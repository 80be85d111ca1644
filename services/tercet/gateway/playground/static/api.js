/** Requests to the gateway that served this page. */

export class Refusal extends Error {
  constructor(body, status) {
    super(body.error?.message ?? `The server answered ${status}.`);
    this.status = status;
  }
}

async function request(path, key, options = {}) {
  const headers = { "content-type": "application/json" };
  if (key) headers.authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  throw new Refusal(await response.json().catch(() => ({})), response.status);
}

export async function modelName(key) {
  const { data } = await (await request("v1/models", key)).json();
  return data[0].id;
}

/** Yields the messages of a traced reply, and throws unless it reaches its finish. */
export async function* tracedChat(body, key, signal) {
  const options = { method: "POST", body: JSON.stringify(body), signal };
  const response = await request("playground/chat", key, options);
  for await (const data of serverEvents(response)) {
    const message = JSON.parse(data);
    if (message.error) throw new Refusal(message);
    yield message;
    if (message.finish) return;
  }
  throw new Error("The connection closed before the reply was complete.");
}

async function* serverEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unread + chunk.value).split("\n");
    unread = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: ")) yield line.slice("data: ".length);
    }
  }
}
