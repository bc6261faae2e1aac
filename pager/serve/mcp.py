"""The MCP server: the sidecar's operations as tools and resources, and the recall tools."""

import asyncio
import json
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.uri_template import UriTemplate
from pydantic import BaseModel, Field, ValidationError, create_model

from pager.formats.http.codec import Json
from pager.serve.sidecar.operations import OPERATIONS, Operation, Refusal, invalid
from pager.serve.sidecar.service import VERSION
from pager.tools.toolbox import GROUPS

Perform = Callable[[Operation, Json], Any]

_INSTRUCTIONS = (
    "ctxpager keeps whole conversations, including what has been compacted or paged out of your context. "
    "When you need an earlier detail that you no longer see, call context_search before you redo work or ask the user."
)
_HEALTH = "ctxmgr://health"
_TEMPLATES = {name: f"ctxmgr://sessions/{{session_id}}/{name}" for name in ("usage", "placeholders", "parent_summary")}
_TOOLS = {operation.tool: operation for operation in OPERATIONS.values() if operation.tool}
_RECALL = {tool.name: tool for tool in GROUPS["recall"]}
_SESSIONS_NAMED = 10
_JSON = "application/json"


class McpServer:
    """`session` is the one that a tool acts on when a call names none. With `recall_only`, no tool can write."""

    def __init__(self, perform: Perform, session: str | None = None, recall_only: bool = False) -> None:
        self._perform, self._session = perform, session
        self._tools = {} if recall_only else _TOOLS

    async def serve_stdio(self) -> None:
        server: Server[Any] = Server(
            "ctxpager",
            version=VERSION,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        session = {"session_id": {"type": "string", "description": "The conversation. Leave it out at first."}}
        recall = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema | {"properties": tool.schema["properties"] | session},
                annotations=types.ToolAnnotations(read_only_hint=True),
            )
            for tool in _RECALL.values()
        ]
        others = [
            types.Tool(name=name, description=operation.description, input_schema=self._schema(operation))
            for name, operation in self._tools.items()
        ]
        return types.ListToolsResult(tools=recall + others)

    def _schema(self, operation: Operation) -> Json:
        schema = _fields(operation).model_json_schema()
        required = [name for name in schema.get("required", []) if not (name == "session_id" and self._session)]
        properties = {name: _untitled(field) for name, field in schema["properties"].items()}
        return {"type": "object", "properties": properties, "required": required}

    async def _call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = params.arguments or {}
        if params.name not in _RECALL | self._tools:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name!r}")
        try:
            if params.name in _RECALL:
                answer = await asyncio.to_thread(self._recall, params.name, arguments)
                return types.CallToolResult(content=[types.TextContent(text=answer["text"])], is_error=answer["failed"])
            return _result(await asyncio.to_thread(self._call, self._tools[params.name], arguments))
        except Refusal as refusal:
            return _result(refusal.body, failed=True)

    def _call(self, operation: Operation, given: Json) -> Any:
        defaults = {"session_id": self._session} if self._session else {}
        try:
            fields = dict(_fields(operation).model_validate(defaults | given))
        except ValidationError as error:
            raise invalid(error.errors()) from None
        kinds = operation.parameters.items()
        arguments = {name: kind(**fields) if name == "body" else fields[name] for name, kind in kinds}
        return self._perform(operation, arguments)

    def _recall(self, name: str, arguments: Json) -> Any:
        session = arguments.get("session_id") or self._session or self._only_session()
        return self._call(OPERATIONS["recall"], {"session_id": session, "name": name, "arguments": arguments})

    def _only_session(self) -> str:
        ids: list[str] = self._perform(OPERATIONS["sessions"], {})["sessions"]
        if not ids:
            raise Refusal(404, "the store is empty; `ctxpager import FILE` adds a transcript")
        if len(ids) > 1:
            newest = ", ".join(map(repr, ids[:_SESSIONS_NAMED]))
            raise Refusal(400, f"give session_id. There are {len(ids)} sessions; newest first: {newest}")
        return ids[0]

    async def _list_resources(self, context: Any, params: Any) -> types.ListResourcesResult:
        health = types.Resource(
            uri=_HEALTH, name="health", description=OPERATIONS["health"].description, mime_type=_JSON
        )
        return types.ListResourcesResult(resources=[health])

    async def _list_templates(self, context: Any, params: Any) -> types.ListResourceTemplatesResult:
        templates = [
            types.ResourceTemplate(
                uri_template=uri, name=name, description=OPERATIONS[name].description, mime_type=_JSON
            )
            for name, uri in _TEMPLATES.items()
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def _read_resource(self, context: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri = str(params.uri)
        for name, template in {"health": _HEALTH, **_TEMPLATES}.items():
            # "+" lets an id keep its colons and slashes unescaped.
            if (arguments := UriTemplate.parse(template.replace("{", "{+")).match(uri)) is not None:
                try:
                    value = await asyncio.to_thread(self._call, OPERATIONS[name], arguments)
                except Refusal as refusal:
                    raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
                text = types.TextResourceContents(uri=uri, text=json.dumps(value), mime_type=_JSON)
                return types.ReadResourceResult(contents=[text])
        raise MCPError(types.INVALID_PARAMS, f"there is no resource {uri}")


@cache
def _fields(operation: Operation) -> type[BaseModel]:
    """A tool's arguments: those of its route's path and body, side by side."""
    fields = operation.parameters
    body = fields.pop("body", BaseModel)
    if "session_id" in fields:
        fields["session_id"] = Annotated[str, Field(min_length=1)]
    model: type[BaseModel] = create_model(operation.name, __base__=body, **fields)
    return model


def _untitled(field: Json) -> Json:
    """Every word of a schema enters the model's prompt."""
    return {key: value for key, value in field.items() if key not in ("title", "examples")}


def _result(value: Any, failed: bool = False) -> types.CallToolResult:
    text, structured = json.dumps(value, ensure_ascii=False), value if isinstance(value, dict) else {"result": value}
    try:
        text.encode()
    except UnicodeEncodeError:  # half a surrogate pair can travel only as an escape
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))], is_error=failed)
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured, is_error=failed)
