"""Our own reader of dataset cards must agree with the libraries, which are slow to import."""

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets.utils.metadata import MetadataConfigs
from huggingface_hub import DatasetCard
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tasks.data.cards import Card, read_card

DTYPES = st.sampled_from(["string", "large_string", "bool", "int32", "int64", "float32", "float64"])
LABEL = {"class_label": {"names": {"0": "no", "1": "yes"}}}


def columns_of(features):
    named = st.dictionaries(st.sampled_from("abc"), features, min_size=1, max_size=2)
    return named.map(lambda found: [{"name": name, **kind} for name, kind in found.items()])


def nested(features):
    inner = DTYPES | st.just(LABEL) | columns_of(features)
    lists = st.dictionaries(st.sampled_from(["list", "sequence"]), inner, min_size=1, max_size=1)
    return lists | columns_of(features).map(lambda columns: {"struct": columns})


COLUMNS = columns_of(
    st.recursive(
        (DTYPES | st.just(LABEL)).map(lambda dtype: {"dtype": dtype}), nested, max_leaves=4
    )
)


def schema_of(columns):
    return datasets.Features._from_yaml_list(columns).arrow_schema


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(COLUMNS, COLUMNS)
def test_a_cast_is_needed_where_the_library_would_change_a_type(tmp_path_factory, listed, other):
    file = tmp_path_factory.getbasetemp() / "cast.parquet"
    for stored in (schema_of(listed), schema_of(other)):
        pq.write_table(stored.empty_table(), file)
        differs = pa.struct(stored) != pa.struct(schema_of(listed))
        assert Card(features={"main": listed}).needs_cast("main", file) == differs


def assert_read_as_by_the_libraries(folder):
    ours, theirs = read_card(folder) or Card(), DatasetCard.load(folder / "README.md").data
    configs = MetadataConfigs.from_dataset_card_data(theirs)
    assert [*ours.configs] == [*configs]
    assert ours.default_config == configs.get_default_config_name()
    for name, config in configs.items():
        if patterns := ours.patterns(name):
            assert patterns == datasets.data_files.sanitize_patterns(config["data_files"])
    return ours


@pytest.mark.parametrize("names", [["one"], ["one", "two"], ["one", "default"], ["one", "marked"]])
@pytest.mark.parametrize(
    "layout", ["---\n{}---\n# Notes\n---\n", "\n---\r\n{}---\r\n", "---\n{}---"]
)
def test_configs_are_those_that_the_libraries_read(tmp_path, names, layout):
    files = [{"split": "test", "path": "t-*"}, {"split": "train", "path": ["a/*", "b/*"]}]
    configs = [{"config_name": n, "data_files": files, "default": n == "marked"} for n in names]
    (tmp_path / "README.md").write_text(layout.format(yaml.safe_dump({"configs": configs})))
    assert assert_read_as_by_the_libraries(tmp_path).patterns("one")


def test_real_cards_are_read_as_by_the_libraries(hub):
    cards = [assert_read_as_by_the_libraries(file.parent) for file in hub.glob("*/*/README.md")]
    assert any(card.configs for card in cards)
