import pytest

from engines.reasoner.thinking import ThinkingSplitter


@pytest.mark.parametrize(
    ("reply", "options", "thinking", "answer"),
    [
        ("<think>\nwhy\n</think>\n\n<answer>\nyes\n</answer>", {"asked": True}, "why", "yes"),
        ("\n<think>a < b\n\nso</think>\n\nyes, <b>so</b>", {}, "a < b\n\nso", "yes, <b>so</b>"),
        ("<think>why<answer>yes", {"asked": True}, "why", "yes"),
        ("<think>cut off </thi", {"asked": True}, "cut off </thi", ""),
        ("why</think>yes", {"opened": True}, "why", "yes"),
        ("<answer>yes</answer>", {"asked": True}, "", "yes"),
        ("No tags.", {"asked": True}, "", "No tags."),
        (" Write <think> and <answer>. ", {}, "", " Write <think> and <answer>. "),
        ("<thin", {}, "", "<thin"),
        ('<think>why</think>{"a": "<answer>"}', {"asked": True, "constrained": True}, "why", '{"a": "<answer>"}'),
        ("", {"asked": True}, "", ""),
    ],
)
def test_a_reply_parts_the_same_however_it_is_cut(reply, options, thinking, answer):
    for size in range(1, len(reply) + 2):
        splitter = ThinkingSplitter(**options)
        parts = [splitter.feed(reply[start : start + size], last=False) for start in range(0, len(reply), size)]
        parts.append(splitter.feed("", last=True))
        assert tuple(map("".join, zip(*parts, strict=True))) == (thinking, answer)


def test_text_is_passed_on_as_soon_as_it_is_certain():
    splitter = ThinkingSplitter(asked=True)
    assert [splitter.feed(text, last=False) for text in ("<think>a", "</", "think>b")] == [
        ("a", ""),
        ("", ""),
        ("", "b"),
    ]
