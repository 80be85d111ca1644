//! A tour of Tercet from Rust. Start `tercet serve`, then `cargo run --example tour`.

use std::{env, error::Error, time::Duration};

use serde_json::{Value, json};
use tercet::v1::{
    chat_service_client::ChatServiceClient, parser_service_client::ParserServiceClient,
    tokenizer_service_client::TokenizerServiceClient, *,
};
use tercet::{ApiKey, StatusExt};
use tonic::{service::interceptor::InterceptedService, transport::Channel};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Connection = InterceptedService<Channel, ApiKey>;
type Chat = ChatServiceClient<Connection>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let mut chat = Chat::new(connect("TERCET_GATEWAY_ADDRESS", "localhost:50051").await?);
    stream_a_chat(&mut chat).await?;
    run_a_tool_loop(&mut chat).await?;
    ask_for_json(&mut chat).await?;
    tokenize(connect("TERCET_TOKENIZER_ADDRESS", "localhost:50052").await?).await?;
    parse(connect("TERCET_PARSER_ADDRESS", "localhost:50054").await?).await?;
    read_an_error(&mut chat).await?;
    cancel(&mut chat).await?;
    miss_a_deadline(&mut chat).await;
    Ok(())
}

async fn connect(variable: &str, default: &str) -> Result<Connection> {
    let address = env::var(variable).unwrap_or(default.into());
    let channel = Channel::from_shared(format!("http://{address}"))?.connect().await?;
    let key = match env::var("TERCET_API_KEY") {
        Ok(key) => ApiKey::new(&key)?,
        Err(_) => ApiKey::default(),
    };
    Ok(InterceptedService::new(channel, key))
}

fn ask(question: &str, options: GenerationOptions) -> ChatRequest {
    let sampling = Sampling { temperature: Some(0.0), ..Default::default() };
    ChatRequest {
        messages: vec![Message {
            role: Role::User.into(),
            content: question.into(),
            ..Default::default()
        }],
        options: Some(GenerationOptions { sampling: Some(sampling), ..options }),
        ..Default::default()
    }
}

fn endless() -> ChatRequest {
    ask("Count upwards.", GenerationOptions { ignore_eos: true, ..Default::default() })
}

fn weather_tool() -> Tool {
    let parameters =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    Tool {
        name: "get_weather".into(),
        description: Some("Get the current weather in a city.".into()),
        parameters_json: parameters.to_string(),
        ..Default::default()
    }
}

async fn stream_a_chat(chat: &mut Chat) -> Result {
    let request = Some(ask("What is the capital of France?", Default::default()));
    let mut stream = chat.stream_chat(StreamChatRequest { request }).await?.into_inner();
    print!("stream: ");
    while let Some(response) = stream.message().await? {
        for event in response.events {
            if let Some(event::Kind::Content(text)) = event.kind {
                print!("{text}");
            }
        }
    }
    println!();
    Ok(())
}

async fn run_a_tool_loop(chat: &mut Chat) -> Result {
    let mut request = ask("What is the weather in Oslo?", Default::default());
    request.tools.push(weather_tool());
    loop {
        let reply = chat.chat(request.clone()).await?.into_inner().message.unwrap_or_default();
        if reply.tool_calls.is_empty() {
            println!("answer: {}", reply.content);
            return Ok(());
        }
        request.messages.push(reply.clone());
        for call in reply.tool_calls {
            println!("call: {} {}", call.name, call.arguments_json);
            let arguments: Value = serde_json::from_str(&call.arguments_json)?;
            request.messages.push(Message {
                role: Role::Tool.into(),
                tool_call_id: call.id,
                content: json!({"city": arguments["city"], "celsius": 17}).to_string(),
                ..Default::default()
            });
        }
    }
}

async fn ask_for_json(chat: &mut Chat) -> Result {
    let schema = json!({
        "type": "object",
        "properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
        "required": ["age", "name"],
        "additionalProperties": false,
    });
    let constraint =
        Some(Constraint { kind: Some(constraint::Kind::SchemaJson(schema.to_string())) });
    let request = ask(
        "Ada is 36. Give her age and name.",
        GenerationOptions { constraint, ..Default::default() },
    );
    let reply = chat.chat(request).await?.into_inner().message.unwrap_or_default();
    println!("json: {}", serde_json::from_str::<Value>(&reply.content)?);
    Ok(())
}

async fn tokenize(connection: Connection) -> Result {
    let mut tokenizer = TokenizerServiceClient::new(connection);
    let request = EncodeRequest { texts: vec!["Hello, 世界!".into()], ..Default::default() };
    let inputs = tokenizer.encode(request).await?.into_inner().results;
    println!("ids: {:?}", inputs[0].ids);
    let decoded = tokenizer.decode(DecodeRequest { inputs, ..Default::default() }).await?;
    println!("text: {}", decoded.get_ref().texts[0]);
    Ok(())
}

async fn parse(connection: Connection) -> Result {
    let text = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>"#;
    let request = ParseRequest {
        context: Some(ParseContext { tools: vec![weather_tool()], ..Default::default() }),
        output: Some(OutputText { text: text.into(), ..Default::default() }),
        ..Default::default()
    };
    let parsed = ParserServiceClient::new(connection).parse(request).await?.into_inner();
    for call in parsed.message.unwrap_or_default().tool_calls {
        println!("parsed: {} {}", call.name, call.arguments_json);
    }
    Ok(())
}

async fn read_an_error(chat: &mut Chat) -> Result {
    let request = ask("Hello", GenerationOptions { max_tokens: Some(-1), ..Default::default() });
    if let Err(status) = chat.chat(request).await {
        let info = status.get_details_error_info().ok_or("no ErrorInfo")?;
        let bad_request = status.get_details_bad_request().ok_or("no BadRequest")?;
        println!(
            "error: {:?} {} {}",
            status.code(),
            info.reason,
            bad_request.field_violations[0].field
        );
    }
    Ok(())
}

async fn miss_a_deadline(chat: &mut Chat) {
    let mut request = tonic::Request::new(endless());
    request.set_timeout(Duration::from_millis(500));
    if let Err(status) = chat.chat(request).await {
        // tonic reports Cancelled when its own timer fires before the server's.
        println!("deadline: {:?}", status.code());
    }
}

async fn cancel(chat: &mut Chat) -> Result {
    let request = StreamChatRequest { request: Some(endless()) };
    let mut stream = chat.stream_chat(request).await?.into_inner();
    stream.message().await?;
    drop(stream); // This is how tonic cancels a call, so there is no status to read.
    Ok(())
}
