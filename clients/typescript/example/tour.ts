// A tour of Tercet from TypeScript. Start `tercet serve`, then `npm install && npm run tour`.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  BadRequestSchema,
  ChatRequestSchema,
  ChatService,
  Code,
  ConnectError,
  connect,
  ErrorInfoSchema,
  type GenerationOptionsSchema,
  MessageSchema,
  ParserService,
  Role,
  TokenizerService,
  ToolSchema,
} from "tercet";

const { env, stdout } = process;
const options = { apiKey: env.TERCET_API_KEY };
const url = (address: string) => `http://${address}`;
const chat = connect(ChatService, url(env.TERCET_GATEWAY_ADDRESS ?? "localhost:50051"), options);
const tokenizer = connect(
  TokenizerService,
  url(env.TERCET_TOKENIZER_ADDRESS ?? "localhost:50052"),
  options,
);
const parser = connect(ParserService, url(env.TERCET_PARSER_ADDRESS ?? "localhost:50054"), options);

function ask(question: string, options: MessageInitShape<typeof GenerationOptionsSchema> = {}) {
  return create(ChatRequestSchema, {
    messages: [{ role: Role.USER, content: question }],
    options: Object.assign({ sampling: { temperature: 0 } }, options),
  });
}

const endless = ask("Count upwards.", { ignoreEos: true });
const weatherTool = create(ToolSchema, {
  name: "get_weather",
  description: "Get the current weather in a city.",
  parametersJson: JSON.stringify({
    type: "object",
    properties: { city: { type: "string" } },
    required: ["city"],
  }),
});

async function streamAChat() {
  stdout.write("stream: ");
  for await (const { events } of chat.streamChat({
    request: ask("What is the capital of France?"),
  })) {
    for (const { kind } of events) {
      if (kind.case === "content") stdout.write(kind.value);
    }
  }
  stdout.write("\n");
}

async function runAToolLoop() {
  const request = { ...ask("What is the weather in Oslo?"), tools: [weatherTool] };
  let reply = (await chat.chat(request)).message!;
  while (reply.toolCalls.length > 0) {
    request.messages.push(reply);
    for (const call of reply.toolCalls) {
      console.log("call:", call.name, call.argumentsJson);
      const content = JSON.stringify({ celsius: 17, city: JSON.parse(call.argumentsJson).city });
      request.messages.push(
        create(MessageSchema, { role: Role.TOOL, toolCallId: call.id, content }),
      );
    }
    reply = (await chat.chat(request)).message!;
  }
  console.log("answer:", reply.content);
}

async function askForJson() {
  const schema = JSON.stringify({
    type: "object",
    properties: { age: { type: "integer" }, name: { type: "string" } },
    required: ["age", "name"],
    additionalProperties: false,
  });
  const { message } = await chat.chat(
    ask("Ada is 36. Give her age and name.", {
      constraint: { kind: { case: "schemaJson", value: schema } },
    }),
  );
  console.log("json:", JSON.stringify(JSON.parse(message!.content)));
}

async function tokenize() {
  const { results } = await tokenizer.encode({ texts: ["Hello, 世界!"] });
  console.log("ids:", JSON.stringify(results[0].ids));
  const { texts } = await tokenizer.decode({ inputs: results });
  console.log("text:", texts[0]);
}

async function parse() {
  const { message } = await parser.parse({
    context: { tools: [weatherTool] },
    output: {
      text: '<tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>',
    },
  });
  for (const call of message!.toolCalls) console.log("parsed:", call.name, call.argumentsJson);
}

async function readAnError() {
  try {
    await chat.chat(ask("Hello", { maxTokens: -1 }));
  } catch (reason) {
    const error = ConnectError.from(reason);
    const [info] = error.findDetails(ErrorInfoSchema);
    const [badRequest] = error.findDetails(BadRequestSchema);
    console.log("error:", Code[error.code], info.reason, badRequest.fieldViolations[0].field);
  }
}

async function cancel() {
  const controller = new AbortController();
  try {
    for await (const _ of chat.streamChat({ request: endless }, { signal: controller.signal })) {
      controller.abort();
    }
  } catch (reason) {
    console.log("cancel:", Code[ConnectError.from(reason).code]);
  }
}

async function missADeadline() {
  try {
    await chat.chat(endless, { timeoutMs: 500 });
  } catch (reason) {
    console.log("deadline:", Code[ConnectError.from(reason).code]);
  }
}

await streamAChat();
await runAToolLoop();
await askForJson();
await tokenize();
await parse();
await readAnError();
await cancel();
await missADeadline();
