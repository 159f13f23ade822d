"""The arguments of ``embed`` and of a gallery's commands."""

from pathlib import Path
from typing import Any

from mmmcia.cli.arguments.common import add_model, command, count
from mmmcia.cli.arguments.inputs import CROPS, SCENES, add_input


def add(commands: Any) -> None:
    embed = command(commands, "embed", "embed:embed", "save the embedding of each box or crop")
    add_input(embed, f"{SCENES}; or a folder of crops")
    embed.add_argument("--out", type=Path, required=True, metavar="EMBEDDINGS.npz")

    index = command(commands, "index", "search:index", "create a gallery, or add crops to one")
    add_input(index, CROPS)
    index.add_argument("--gallery", "--out", type=Path, required=True, metavar="DIR")

    search = command(commands, "search", "search:search", "find crops in a gallery")
    add_input(search, CROPS)
    search.add_argument("--gallery", type=Path, required=True, metavar="DIR")
    search.add_argument("--top-k", type=count, default=5)
    search.add_argument("--out", type=Path, metavar="RESULT.csv")
    search.add_argument("--report", type=Path, metavar="PAGE.html")
    for parser in (embed, index, search):
        parser.add_argument("--split", help="only this split of a table, such as test, query or gallery")
        add_model(parser)

    entries = command(commands, "list", "search:entries", "list a gallery's entries")
    entries.add_argument("--out", type=Path, metavar="ENTRIES.csv")
    remove = command(commands, "remove", "search:remove", "erase entries from a gallery")
    remove.add_argument("files", nargs="*", metavar="FILE", help="an image, a folder of images, or a name")
    for parser in (entries, remove):
        parser.add_argument("--gallery", type=Path, required=True, metavar="DIR")
        parser.add_argument("--identity", action="append", default=[], help="its entries; may be repeated")
