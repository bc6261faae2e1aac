"""Paging for providers' clients, beneath the SDK, so that every way of calling them is covered."""

from collections.abc import Callable
from typing import Any, TypeVar

from pager.errors import PagerError
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange import Paging
from pager.integrations.transport import paging_client
from pager.pager import Pager

Client = TypeVar("Client")


def wrap(pager: Pager, client: Client, session: str | None = None, *, tools: bool = True, **options: Any) -> Client:
    """A copy of `client` whose requests are paged. Without `session`, conversations are told apart by content."""
    copy_of = _copier(client)
    if isinstance(options.get("memory"), str) and options.get("user") is None:
        raise PagerError('memory="user" needs an owner: give user= too')
    conversations = Conversations(pager, options)
    wrapped: Client = copy_of(client, Paging(conversations, Caller(session=session), tools))
    conversations.prepare(session)
    return wrapped


def _copier(client: Any) -> Callable[[Any, Paging], Any]:
    """No SDK is imported to find out."""
    classes = {f"{kind.__module__}.{kind.__name__}" for kind in type(client).__mro__}
    if "google.genai.client.Client" in classes:
        return _genai
    if "ollama._client.BaseClient" in classes:
        return _ollama
    if "botocore.client.BedrockRuntime" in classes:
        return _boto
    if hasattr(client, "with_options") and hasattr(getattr(client, "_client", None), "build_request"):
        return _stainless
    raise PagerError(
        "wrap takes an openai or anthropic client, a google.genai.Client, an ollama.Client or a boto3 "
        f"bedrock-runtime client, not {type(client).__name__}"
    )


def _stainless(client: Any, paging: Paging) -> Any:
    """OpenAI's and Anthropic's SDKs come from one generator. Those for AWS sign a request in `_prepare_request`."""
    return client.with_options(http_client=paging_client(client._client, paging, client._prepare_request))


def _ollama(client: Any, paging: Paging) -> Any:
    return _copy(client, _client=paging_client(client._client, paging))


def _genai(client: Any, paging: Paging) -> Any:
    api = client._api_client
    if api._async_httpx_client is None:
        raise PagerError("a google.genai.Client with a client certificate needs http_options that give httpx clients")
    blocking, awaited = (paging_client(inner, paging) for inner in (api._httpx_client, api._async_httpx_client))
    # Naming them in the options keeps the SDK from using aiohttp instead.
    options = api._http_options.model_copy(update={"httpx_client": blocking, "httpx_async_client": awaited})
    clients = {"_httpx_client": blocking, "_async_httpx_client": awaited, "_aiohttp_sessions": {}}
    paged = _copy(api, **clients, _http_options=options, _original=client)  # which closes its connections once freed
    parts = {
        name: type(part)(paged) for name, part in vars(client).items() if getattr(part, "_api_client", None) is api
    }
    return _copy(client, **parts, _api_client=paged)


def _boto(client: Any, paging: Paging) -> Any:
    from pager.integrations.boto import PagingSession

    session = PagingSession(client._endpoint.http_session, paging, client._request_signer)
    return _copy(client, _endpoint=_copy(client._endpoint, http_session=session), _original=client)


def _copy(original: Any, **changes: Any) -> Any:
    """`copy.copy` would ask a boto3 client for attributes before it has any."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original) | changes)
    return copy
