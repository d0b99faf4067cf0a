"""Joins a format, tools and thinking into the one constraint that the engine takes."""

from app.schemas.chat import ChatBody
from app.schemas.messages import NamedTool
from engines.base.errors import InvalidInput
from engines.reasoner.grammar import Grammar
from engines.reasoner.interface import Abilities, Json
from engines.reasoner.thinking import THINK

# A constrained reply is of no use without its answer, so its thought ends after this share of the tokens.
THINKING_SHARE = 0.75


class Constraint:
    """What a request's reply is held to."""

    def __init__(self, body: ChatBody, abilities: Abilities) -> None:
        self.body, self.abilities = body, abilities
        self.format = form = _as_structured_outputs(body)
        self.param = "tools" if form is None else "structured_outputs" if body.structured_outputs else "response_format"
        self.forces_a_call = body.tool_choice not in ("auto", "none")
        # Such a format describes the whole reply.
        self.spells_out_thinking = any(THINK in str(value) for name, value in (form or {}).items() if name != "json")
        self._offers_tools = bool(body.tools) and body.tool_choice != "none"
        self._can_call = abilities.takes_lark and abilities.tool_parser == "hermes"
        self._can_wrap = abilities.takes_lark and "grammar" not in (form or {}) and not self.spells_out_thinking
        holds_at_once = (self.forces_a_call and not self._can_call) or (form is not None and not self._can_wrap)
        self.prevents_thinking = holds_at_once and not (abilities.splits_thinking or self.spells_out_thinking)

    def apply(self, request: Json, *, thinks: bool, opened: bool, answer_tokens: int) -> list[str]:
        """Changes the request where vLLM's own constraint would not do, and returns warnings."""
        has_format, is_strict = self.format is not None, any(tool.function.strict for tool in self.body.tools)
        if self.forces_a_call and has_format:
            raise InvalidInput(self.param, "tool_choice forces a call, so there is no answer to format. Send only one.")
        holds_calls = self._offers_tools and (self.forces_a_call or has_format or is_strict)
        budget = self._take_budget(request)
        warnings = []
        if thinks and self.prevents_thinking:
            warnings.append(f"The model cannot think first, because {self.param} holds from its first token.")
        writes_calls = holds_calls and self._can_call and self._can_wrap
        if holds_calls and not writes_calls:
            if has_format:
                raise InvalidInput(self.param, "this model cannot join it with tools. Send one or the other.")
            if not self.forces_a_call:
                warnings.append("strict has no effect with this model's tool parser, unless tool_choice forces a call.")
        spelt = str([self.format, *(tool.function.parameters for tool in self.body.tools if writes_calls)])
        spells_a_token = any(token in spelt for token in self.abilities.control_tokens)
        grammar = Grammar(self.abilities.tag_ids, spells_a_token=spells_a_token)
        if writes_calls or (has_format and (thinks or opened or spells_a_token) and self._can_wrap):
            share = max(1, int(THINKING_SHARE * answer_tokens)) if self.abilities.can_cut_thinking else None
            limit = min((tokens for tokens in (share, budget) if tokens is not None), default=None)
            # Before free text, a model may think without being asked.
            may_think = thinks or opened or (budget is not None and not has_format and not self.forces_a_call)
            thought = grammar.thought(opened=opened, max_tokens=limit) if may_think else ""
            reply = self._reply(grammar)
        elif budget is not None and not has_format:
            thought, reply = grammar.thought(opened=opened, max_tokens=budget), grammar.free_reply()
        else:
            return warnings
        if request.get("allowed_token_ids"):
            raise InvalidInput(
                "allowed_token_ids", "the reply is held to a grammar, so it may leave no token to choose."
            )
        request["structured_outputs"] = {"grammar": grammar.write(f"{thought} ({reply})")}
        request.pop("response_format", None)
        if writes_calls:
            # The grammar does the forcing, in the format that the model was trained on.
            request["tool_choice"] = "auto"
        return warnings

    def _take_budget(self, request: Json) -> int | None:
        """If a grammar can keep it. Otherwise it stays for vLLM, which needs a reasoning parser or says so."""
        if self.prevents_thinking or self.body.thinking_token_budget == -1:
            request.pop("thinking_token_budget", None)
        elif self._can_wrap and self.abilities.can_cut_thinking:
            request.pop("thinking_token_budget", None)
            return self.body.thinking_token_budget
        return None

    def _reply(self, grammar: Grammar) -> str:
        answer = grammar.answer(self.format) if self.format else None
        if not self._offers_tools:
            assert answer is not None
            return answer
        choice = self.body.tool_choice
        named = choice.function.name if isinstance(choice, NamedTool) else None
        functions = [tool.function.model_dump() for tool in self.body.tools if named in (None, tool.function.name)]
        calls = grammar.calls(functions, several=named is None and self.body.parallel_tool_calls is not False)
        if self.forces_a_call:
            return calls
        return f"{answer} | {calls}" if answer else f"{grammar.text()} ({calls})?"


def _as_structured_outputs(body: ChatBody) -> Json | None:
    if body.structured_outputs:
        return body.structured_outputs.model_dump(exclude_none=True, by_alias=True)
    if body.response_format is None or body.response_format.type == "text":
        return None
    return {"json": schema.json_schema} if (schema := body.response_format.json_schema) else {"json_object": True}
