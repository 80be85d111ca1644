import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.rpc.BadRequest;
import com.google.rpc.ErrorInfo;
import io.grpc.Channel;
import io.grpc.Context;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.StatusRuntimeException;
import java.util.concurrent.TimeUnit;
import tercet.Tercet;
import tercet.v1.*;

/** A tour of Tercet. Start {@code tercet serve}, then {@code mvn test-compile exec:java}. */
public final class Tour {
  private static final Tool WEATHER_TOOL =
      Tool.newBuilder()
          .setName("get_weather")
          .setDescription("Get the current weather in a city.")
          .setParametersJson(
              """
              {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
              """)
          .build();

  private final ChatServiceGrpc.ChatServiceBlockingStub chat =
      ChatServiceGrpc.newBlockingStub(connect("TERCET_GATEWAY_ADDRESS", "localhost:50051"));
  private final TokenizerServiceGrpc.TokenizerServiceBlockingStub tokenizer =
      TokenizerServiceGrpc.newBlockingStub(connect("TERCET_TOKENIZER_ADDRESS", "localhost:50052"));
  private final ParserServiceGrpc.ParserServiceBlockingStub parser =
      ParserServiceGrpc.newBlockingStub(connect("TERCET_PARSER_ADDRESS", "localhost:50054"));

  public static void main(String[] arguments) {
    var tour = new Tour();
    tour.streamAChat();
    tour.runAToolLoop();
    tour.askForJson();
    tour.tokenize();
    tour.parse();
    tour.readAnError();
    tour.cancel();
    tour.missADeadline();
  }

  private static Channel connect(String variable, String fallback) {
    var target = System.getenv().getOrDefault(variable, fallback);
    var builder = Grpc.newChannelBuilder(target, InsecureChannelCredentials.create());
    var key = System.getenv("TERCET_API_KEY");
    return (key == null ? builder : builder.intercept(Tercet.apiKey(key))).build();
  }

  private static ChatRequest.Builder ask(String question) {
    var request = ChatRequest.newBuilder();
    request.addMessagesBuilder().setRole(Role.ROLE_USER).setContent(question);
    request.getOptionsBuilder().getSamplingBuilder().setTemperature(0);
    return request;
  }

  private static ChatRequest endless() {
    var request = ask("Count upwards.");
    request.getOptionsBuilder().setIgnoreEos(true);
    return request.build();
  }

  private void streamAChat() {
    var request = StreamChatRequest.newBuilder().setRequest(ask("What is the capital of France?"));
    System.out.print("stream: ");
    chat.streamChat(request.build())
        .forEachRemaining(
            response -> response.getEventsList().forEach(e -> System.out.print(e.getContent())));
    System.out.println();
  }

  private void runAToolLoop() {
    var request = ask("What is the weather in Oslo?").addTools(WEATHER_TOOL);
    var reply = chat.chat(request.build()).getMessage();
    while (reply.getToolCallsCount() > 0) {
      request.addMessages(reply);
      for (var call : reply.getToolCallsList()) {
        System.out.println("call: " + call.getName() + " " + call.getArgumentsJson());
        var arguments = JsonParser.parseString(call.getArgumentsJson()).getAsJsonObject();
        var weather = new JsonObject();
        weather.addProperty("celsius", 17);
        weather.add("city", arguments.get("city"));
        request
            .addMessagesBuilder()
            .setRole(Role.ROLE_TOOL)
            .setToolCallId(call.getId())
            .setContent(weather.toString());
      }
      reply = chat.chat(request.build()).getMessage();
    }
    System.out.println("answer: " + reply.getContent());
  }

  private void askForJson() {
    var schema =
        """
        {
          "type": "object",
          "properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
          "required": ["age", "name"],
          "additionalProperties": false
        }""";
    var request = ask("Ada is 36. Give her age and name.");
    request.getOptionsBuilder().getConstraintBuilder().setSchemaJson(schema);
    var reply = chat.chat(request.build()).getMessage();
    System.out.println("json: " + JsonParser.parseString(reply.getContent()));
  }

  private void tokenize() {
    var encoded = tokenizer.encode(EncodeRequest.newBuilder().addTexts("Hello, 世界!").build());
    System.out.println("ids: " + encoded.getResults(0).getIdsList());
    var request = DecodeRequest.newBuilder().addAllInputs(encoded.getResultsList());
    System.out.println("text: " + tokenizer.decode(request.build()).getTexts(0));
  }

  private void parse() {
    var output =
        """
        <tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>""";
    var request = ParseRequest.newBuilder();
    request.getContextBuilder().addTools(WEATHER_TOOL);
    request.getOutputBuilder().setText(output);
    for (var call : parser.parse(request.build()).getMessage().getToolCallsList()) {
      System.out.println("parsed: " + call.getName() + " " + call.getArgumentsJson());
    }
  }

  private void readAnError() {
    var request = ask("Hello");
    request.getOptionsBuilder().setMaxTokens(-1);
    try {
      chat.chat(request.build());
    } catch (StatusRuntimeException error) {
      var info = Tercet.detail(error, ErrorInfo.class).orElseThrow();
      var violation = Tercet.detail(error, BadRequest.class).orElseThrow().getFieldViolations(0);
      System.out.printf(
          "error: %s %s %s%n", error.getStatus().getCode(), info.getReason(), violation.getField());
    }
  }

  private void cancel() {
    var request = StreamChatRequest.newBuilder().setRequest(endless()).build();
    try (var context = Context.current().withCancellation()) {
      context.run(
          () -> chat.streamChat(request).forEachRemaining(response -> context.cancel(null)));
    } catch (StatusRuntimeException error) {
      System.out.println("cancel: " + error.getStatus().getCode());
    }
  }

  private void missADeadline() {
    try {
      chat.withDeadlineAfter(500, TimeUnit.MILLISECONDS).chat(endless());
    } catch (StatusRuntimeException error) {
      System.out.println("deadline: " + error.getStatus().getCode());
    }
  }
}
