"""Reads each output as its consumer would, and fails if users' text became anything but text."""

import json
import re
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

import jsonschema
from markdown_it import MarkdownIt

from support.paths import ROOT

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text(encoding="utf-8"))
jsonschema.Draft202012Validator.check_schema(SCHEMA)


def validate(report):
    jsonschema.Draft202012Validator(SCHEMA).validate(report)


def undescribed(value, schema=SCHEMA):
    """The names of the fields in a report that the schema says nothing about."""
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].split("/")[-1]]
    if isinstance(value, list):
        return {name for item in value for name in undescribed(item, schema.get("items", {}))}
    known = schema.get("properties")
    if not known:
        return set()
    deeper = (undescribed(value[name], known[name]) for name in value if name in known)
    return (set(value) - set(known)).union(*deeper)


def check_inert(text):
    """Nothing in it steers a terminal."""
    assert [c for c in text if unicodedata.category(c) == "Cc" and c != "\n"] == []
    assert not re.search("[\u2028-\u202e\u2066-\u2069]", text)


def check_log(text):
    """Nor a CI runner, which reads its commands from the same stream."""
    check_inert(text)
    assert not re.search(r"(?m)^\s*::|##\[", text)


def read_junit(text):
    check_inert(text)
    root = ElementTree.fromstring(text)
    known = {"testsuites", "testsuite", "testcase", "failure", "error", "skipped", "system-out"}
    assert {element.tag for element in root.iter()} <= known
    return root.find("testsuite")


def read_annotations(text):
    """[(level, properties, message)], decoded as GitHub's runner does."""

    def decode(value):
        return re.sub("%(25|0A|0D|3A|2C)", lambda match: chr(int(match[1], 16)), value)

    check_inert(text)
    annotations = []
    for line in text.splitlines():
        level, listed, message = re.fullmatch("::(error|warning|notice) (.*?)::(.*)", line).groups()
        pairs = (pair.split("=", 1) for pair in listed.split(","))
        properties = {name: decode(value) for name, value in pairs}
        assert set(properties) <= {"file", "line", "title"}
        annotations.append((level, properties, decode(message)))
    return annotations


def read_summary(markdown):
    """The text that a reader of the step summary sees."""
    known = {"h2", "h3", "p", "details", "summary", "b", "code", "pre", "ul", "li"}
    text = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag in known and attributes in ([], [("open", None)])

        def handle_data(self, data):
            text.append(data)

    check_inert(markdown)
    Reader().feed(MarkdownIt("commonmark").enable("table").render(markdown))
    return "".join(text)
