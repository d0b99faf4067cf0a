from tests.doubles.launch import json_lines
from tests.support.gateway import eventually
from tests.support.media import data_url
from tests.support.videos import numbered_video

ANY_OBJECT = {"type": "json_object"}


def eight_seconds():
    return data_url(numbered_video())


def post(gateway, videos=None, headers=None, **fields):
    asked = {} if "find" in fields else {"question": "Which frames?"}
    body = {"videos": [eight_seconds()] if videos is None else videos, **asked, **fields}
    return gateway.http.post("/v1/analyses", json=body, headers=headers)


class Analysis:
    def __init__(self, gateway, videos=None, *, response=None, **fields):
        response = response or post(gateway, videos, **fields)
        assert response.status_code == 200, response.text
        self.gateway, self.first = gateway, response.json()
        self.id = self.first["id"]
        self.path = f"/v1/analyses/{self.id}"

    def get(self, route="", **query):
        response = self.gateway.http.get(self.path + route, params=query)
        assert response.status_code == 200, response.text
        return response.json() if query.get("format", "json") == "json" else response.text

    def until(self, check):
        return eventually(lambda: check(job := self.get()) and job, self.gateway.timeout)

    def finished(self):
        return self.until(lambda job: job["completed_at"])

    def rows(self):
        return self.get("/results", limit=1000)["data"]

    def all_rows(self):
        job = self.finished()
        assert job["status"] == "completed", job["error"]
        return self.rows()

    def findings(self):
        return self.get("/findings")["data"]

    def cancel(self):
        return self.gateway.http.post(f"{self.path}/cancel").json()


def spans(items):
    return [(item["start"], item["end"]) for item in items]


def asked(folder, words, stage="prefill"):
    """The windows that have reached the reasoner double with these words in their question."""
    log = json_lines(folder / "windows.jsonl")
    return [entry for entry in log if words in entry["question"] and entry["stage"] == stage]
