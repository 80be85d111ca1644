"""Small conversations and templates for the tests of chat rendering."""

from tercet.model.template import ChatTemplate
from tercet.model.tokenizers.encoder import unguard
from tercet.tokenizer.chat import ChatRenderer
from tercet.tokenizer.conversation import Conversation, Message, ToolCall
from tests.tiny_tokenizer import MARKERS

ASK = Message("user", "Hi")
CALLS = [ToolCall("call_with_a_long_id", "f", '{"n":1}')]
HISTORY = [
    ASK,
    Message("assistant", tool_calls=CALLS),
    Message("tool", "2", tool_call_id=CALLS[0].id),
]


def render(source, messages, *more, **settings):
    renderer = ChatRenderer(ChatTemplate(source), MARKERS)
    return unguard(renderer.render(Conversation(messages, *more, **settings)).guarded_text)


def each_message(body):
    return f"{{% for m in messages %}}{body}{{% endfor %}}"
