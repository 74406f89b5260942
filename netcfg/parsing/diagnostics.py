"""Everything that is wrong with one config, collected so that it can be said at once."""

from trainnet.common.errors import ConfigError, Diagnostic, Span

MAX_ERRORS = 100


class Diagnostics:
    """The errors and warnings of one config. Too many errors are raised at once."""

    def __init__(self) -> None:
        self.items: list[Diagnostic] = []

    def add(self, diagnostic: Diagnostic) -> None:
        # An aliased or repeated layer would say the same thing again.
        if any(
            (diagnostic.message, diagnostic.span) == (other.message, other.span)
            for other in self.items
        ):
            return
        if diagnostic.severity == "error" or len(self.items) < MAX_ERRORS:
            self.items.append(diagnostic)
        if len(self.errors) > MAX_ERRORS:
            limit = Diagnostic(f"there are more errors; the report stops at {MAX_ERRORS}")
            raise ConfigError.of([*self.errors[:MAX_ERRORS], limit])

    def error(self, key: str | None, span: Span, message: str, help: str | None = None) -> None:
        self.add(Diagnostic(message, help, key, span))

    def warn(self, key: str, span: Span, message: str, help: str | None = None) -> None:
        self.add(Diagnostic(message, help, key, span, severity="warning"))

    @property
    def errors(self) -> list[Diagnostic]:
        return [item for item in self.items if item.severity == "error"]

    def in_file_order(self) -> list[Diagnostic]:
        def place(item: Diagnostic) -> tuple[str, int, int]:
            span = item.span
            return (span.source.name, span.line, span.column) if span else ("~", 0, 0)

        return sorted(self.items, key=place)

    def require_no_errors(self) -> None:
        if self.errors:
            raise ConfigError.of(self.in_file_order())
