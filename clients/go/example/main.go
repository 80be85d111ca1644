// A tour of Tercet from Go. Start `tercet serve`, then `go run ./example`.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tercet"
	pb "tercet/tercetv1"
)

var weatherTool = &pb.Tool{
	Name:           "get_weather",
	Description:    proto.String("Get the current weather in a city."),
	ParametersJson: `{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}`,
}

type tour struct {
	chat      pb.ChatServiceClient
	tokenizer pb.TokenizerServiceClient
	parser    pb.ParserServiceClient
}

func main() {
	t := tour{
		chat:      pb.NewChatServiceClient(dial("TERCET_GATEWAY_ADDRESS", "localhost:50051")),
		tokenizer: pb.NewTokenizerServiceClient(dial("TERCET_TOKENIZER_ADDRESS", "localhost:50052")),
		parser:    pb.NewParserServiceClient(dial("TERCET_PARSER_ADDRESS", "localhost:50054")),
	}
	for _, step := range []func(context.Context) error{
		t.streamAChat, t.runAToolLoop, t.askForJSON, t.tokenize, t.parse,
		t.readAnError, t.cancel, t.missADeadline,
	} {
		if err := step(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
}

func dial(variable, fallback string) *grpc.ClientConn {
	target := cmp.Or(os.Getenv(variable), fallback)
	connection, err := tercet.Dial(target, tercet.WithAPIKey(os.Getenv("TERCET_API_KEY")))
	if err != nil {
		log.Fatal(err)
	}
	return connection
}

func ask(question string) *pb.ChatRequest {
	return &pb.ChatRequest{
		Messages: []*pb.Message{{Role: pb.Role_ROLE_USER, Content: question}},
		Options:  &pb.GenerationOptions{Sampling: &pb.Sampling{Temperature: proto.Float64(0)}},
	}
}

func endless() *pb.ChatRequest {
	request := ask("Count upwards.")
	request.Options.IgnoreEos = true
	return request
}

func (t tour) streamAChat(ctx context.Context) error {
	stream, err := t.chat.StreamChat(ctx, &pb.StreamChatRequest{Request: ask("What is the capital of France?")})
	if err != nil {
		return err
	}
	fmt.Print("stream: ")
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			fmt.Println()
			return nil
		} else if err != nil {
			return err
		}
		for _, event := range response.Events {
			fmt.Print(event.GetContent())
		}
	}
}

func (t tour) runAToolLoop(ctx context.Context) error {
	request := ask("What is the weather in Oslo?")
	request.Tools = []*pb.Tool{weatherTool}
	for {
		response, err := t.chat.Chat(ctx, request)
		if err != nil {
			return err
		}
		reply := response.Message
		if len(reply.ToolCalls) == 0 {
			fmt.Println("answer:", reply.Content)
			return nil
		}
		request.Messages = append(request.Messages, reply)
		for _, call := range reply.ToolCalls {
			fmt.Println("call:", call.Name, call.ArgumentsJson)
			var arguments struct{ City string }
			if err := json.Unmarshal([]byte(call.ArgumentsJson), &arguments); err != nil {
				return err
			}
			weather, err := json.Marshal(map[string]any{"city": arguments.City, "celsius": 17})
			if err != nil {
				return err
			}
			result := &pb.Message{Role: pb.Role_ROLE_TOOL, ToolCallId: call.Id, Content: string(weather)}
			request.Messages = append(request.Messages, result)
		}
	}
}

func (t tour) askForJSON(ctx context.Context) error {
	request := ask("Ada is 36. Give her age and name.")
	request.Options.Constraint = &pb.Constraint{Kind: &pb.Constraint_SchemaJson{SchemaJson: `{
		"type": "object",
		"properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
		"required": ["age", "name"],
		"additionalProperties": false
	}`}}
	response, err := t.chat.Chat(ctx, request)
	if err != nil {
		return err
	}
	fmt.Println("json:", response.Message.Content)
	return nil
}

func (t tour) tokenize(ctx context.Context) error {
	encoded, err := t.tokenizer.Encode(ctx, &pb.EncodeRequest{Texts: []string{"Hello, 世界!"}})
	if err != nil {
		return err
	}
	fmt.Println("ids:", encoded.Results[0].Ids)
	decoded, err := t.tokenizer.Decode(ctx, &pb.DecodeRequest{Inputs: encoded.Results})
	if err != nil {
		return err
	}
	fmt.Println("text:", decoded.Texts[0])
	return nil
}

func (t tour) parse(ctx context.Context) error {
	parsed, err := t.parser.Parse(ctx, &pb.ParseRequest{
		Context: &pb.ParseContext{Tools: []*pb.Tool{weatherTool}},
		Output:  &pb.OutputText{Text: `<tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>`},
	})
	if err != nil {
		return err
	}
	for _, call := range parsed.Message.ToolCalls {
		fmt.Println("parsed:", call.Name, call.ArgumentsJson)
	}
	return nil
}

func (t tour) readAnError(ctx context.Context) error {
	request := ask("Hello")
	request.Options.MaxTokens = proto.Int32(-1)
	_, err := t.chat.Chat(ctx, request)
	details := tercet.DetailsOf(err)
	fmt.Println("error:", status.Code(err), details.Reason, details.Field)
	return nil
}

func (t tour) cancel(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := t.chat.StreamChat(ctx, &pb.StreamChatRequest{Request: endless()})
	for err == nil {
		_, err = stream.Recv()
		cancel()
	}
	fmt.Println("cancel:", status.Code(err))
	return nil
}

func (t tour) missADeadline(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	_, err := t.chat.Chat(ctx, endless())
	fmt.Println("deadline:", status.Code(err))
	return nil
}
