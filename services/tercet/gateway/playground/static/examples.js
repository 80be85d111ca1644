/** The starting points on an empty page. Each shows another way for tokens to come about. */

export const EXAMPLES = [
  {
    title: "Call a tool",
    note: "The grammar writes the call's syntax. The model picks the values.",
    text: "What is the weather in Oslo, in celsius?",
    tools: `[{
  "name": "get_weather",
  "description": "Current weather",
  "parameters": {
    "type": "object",
    "properties": {
      "city": {"type": "string"},
      "unit": {"enum": [
        "celsius", "fahrenheit"
      ]}
    },
    "required": ["city", "unit"]
  },
  "strict": true
}]`,
  },
  {
    title: "Fill in a schema",
    note: "The answer cannot be anything but valid JSON.",
    text: "Describe this order: Ada wants three blue notebooks, and she is in a hurry.",
    schema: `{
  "type": "object",
  "properties": {
    "customer": {"type": "string"},
    "item": {"type": "string"},
    "quantity": {"type": "integer"},
    "urgent": {"type": "boolean"}
  },
  "required": [
    "customer", "item",
    "quantity", "urgent"
  ],
  "additionalProperties": false
}`,
  },
  {
    title: "Edit some code",
    note: "Text that repeats the prompt is drafted ahead, then confirmed.",
    text: `Rename the variable t to total. Reply with the code only.

def mean(values):
    t = 0
    for value in values:
        t += value
    return t / len(values)`,
  },
];
