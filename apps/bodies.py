"""A request's body, within a limit."""

from fastapi import HTTPException, Request


async def read_body(request: Request, limit: int) -> bytes:
    """It is refused as soon as it is known to be over `limit` bytes."""
    declared, received, chunks = int(request.headers.get("content-length", 0)), 0, []
    while max(declared, received) <= limit:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The body was cut short.")
        chunks.append(message.get("body", b""))
        received += len(chunks[-1])
        if received <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")
