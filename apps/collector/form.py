"""Reading the one file out of a phone's multipart request."""

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

PART = b"log"
MAX_PARTS = 16


class FormError(ValueError):
    """The request is not an upload; the message is safe to send back."""


def read_upload(content_type: str, body: bytes) -> tuple[str, bytes]:
    """The file name and content of the part named `log`. The form must be whole."""
    boundary = parse_options_header(content_type)[1].get(b"boundary")
    if not boundary:
        raise FormError("Send multipart/form-data with a boundary.")
    headers: list[bytearray] = []
    contents: list[bytearray] = []
    ended = []

    def begin() -> None:
        if len(contents) == MAX_PARTS:
            raise FormError("The form has too many parts.")
        headers.append(bytearray())
        contents.append(bytearray())

    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin,
                "on_header_value": lambda data, start, end: headers[-1].extend(data[start:end]),
                "on_header_end": lambda: headers[-1].extend(b"\n"),
                "on_part_data": lambda data, start, end: contents[-1].extend(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except ValueError as error:
        raise FormError("The form is malformed.") from error
    uploads = [
        (options.get(b"filename", b"").decode(errors="replace"), bytes(content))
        for values, content in zip(headers, contents, strict=True)
        for _, options in map(parse_options_header, bytes(values).splitlines())
        if options.get(b"name") == PART
    ]
    if not ended:
        raise FormError("The form was cut short.")
    if len(uploads) != 1:
        raise FormError("Send exactly one part named `log`.")
    return uploads[0]
