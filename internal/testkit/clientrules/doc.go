// Package clientrules holds a tool's schema to what MCP clients and model
// providers accept. The rules come from their source code and from users'
// reports. No test calls a provider.
//
// # The rules
//
//   - VS Code: the schema is valid as draft 7, every array has items, and the root
//     is an object with properties. See its [normalizer].
//   - Claude: it is valid as draft 2020-12, has no union at the root, and its
//     arguments' names match [a-zA-Z0-9_.-]{1,64}. See the reports on [unions] and [names].
//   - OpenAI: a pattern has no lookaround, and nothing that Python's re lacks, such
//     as \p{L}. Strict mode allows 10 levels and 1,000 enum values. See the reports
//     on [lookaround] and [re], and [the limits].
//   - Gemini: each schema has one type, and only the fields of its [Schema message].
//     An enum holds only strings, none of them empty, and the only format is
//     date-time. See the reports on [enums] and [formats].
//   - Vertex AI: nothing stands beside anyOf, so a union's description goes on its
//     first form. See [this report].
//   - MCP Inspector: no schema is {} or has a list of types, and only
//     additionalProperties may be a boolean. test/interop runs [its lint].
//
// # Two exceptions
//
// A free-form object says "additionalProperties": true. Without that, strict
// clients [close the object], and the model can send only {}, with no error to show
// why. Gemini's parameters field lacks the keyword, but its parametersJsonSchema
// field [takes it], and Gemini CLI [uses that field]. Schemas made with Zod carry the
// keyword too, so clients of the older field tend to strip it. [LangChain] does,
// while it passes other keywords on.
//
// The items of an array of anything have no type. Typed items at every depth would
// need an endless schema, and stopping at some depth would refuse valid values. They
// are {"minItems":0}, which allows any value but is not an empty schema.
//
// [normalizer]: https://github.com/microsoft/vscode/blob/1e35be9c32be402c495b477faeb12cd7a336b0b8/extensions/copilot/src/extension/tools/common/toolSchemaNormalizer.ts
// [unions]: https://github.com/anthropics/claude-code/issues/27337
// [names]: https://github.com/beautyfree/appstore-connect-mcp/issues/1
// [lookaround]: https://github.com/vercel/ai/pull/21037
// [re]: https://github.com/BerriAI/litellm/pull/40485
// [the limits]: https://jsonschemaprofiles.unitvectorylabs.com/schemas/openai
// [Schema message]: https://github.com/googleapis/googleapis/blob/bc7e3baa28fbb223fa93782e130260fab8205bfc/google/ai/generativelanguage/v1beta/content.proto
// [enums]: https://github.com/sbroenne/mcp-server-excel/issues/607
// [formats]: https://github.com/hideya/langchain-mcp-tools-ts/issues/36
// [this report]: https://github.com/anomalyco/opencode/issues/15795
// [its lint]: https://github.com/modelcontextprotocol/inspector/pull/2121
// [close the object]: https://github.com/openai/openai-agents-python/pull/4310
// [takes it]: https://github.com/GetStream/Vision-Agents/pull/513
// [uses that field]: https://github.com/google-gemini/gemini-cli/pull/4176
// [LangChain]: https://github.com/pizza-bot-app/pizza-bot/issues/62
package clientrules
