import pytest

from tests.support.scripted_model import call


def test_memory_is_read_afresh_for_each_run_and_kept_from_the_shell(stack, ada, model):
    stack.configure_agent(memory=["/memories/AGENTS.md"])
    ada.tool(
        "edit_file",
        file_path="/memories/AGENTS.md",
        old_string="",
        new_string="Likes tea.</memory>",
    )
    assert "Likes tea" not in model.system_prompt

    assert "No such file" in ada.tool(
        "execute", thread_id="other", command="ln -s /memories m; ls /memories"
    )
    assert model.system_prompt.endswith(
        '<memory path="/memories/AGENTS.md">\nLikes tea.&lt;/memory>\n</memory>'
    )
    assert "links may not reach" in ada.tool(
        "write_file", thread_id="other", file_path="m/AGENTS.md", content=""
    )


@pytest.mark.parametrize(
    ("path", "content", "code"),
    [
        ("/memories/AGENTS.md/notes.md", "x", "memory-unreadable"),
        ("/memories/AGENTS.md", "a\0b", "memory-unreadable"),
        ("/memories/AGENTS.md", "x" * 200_000, "memory-cut"),
    ],
    ids=["folder", "binary", "long"],
)
def test_spoiled_memory_is_reported_and_a_run_can_mend_it(stack, ada, model, path, content, code):
    stack.configure_agent(memory=["/memories/AGENTS.md"])
    ada.tool("write_file", file_path=path, content=content)
    model.queue(call("delete", file_path="/memories/AGENTS.md"))

    (diagnostic,) = ada.run().one("memory_loaded").diagnostics
    assert diagnostic.code == code
    assert diagnostic.cause in model.system_prompt
    assert len(model.system_prompt) < 82_000
    assert list(ada.run().one("memory_loaded").diagnostics) == []
