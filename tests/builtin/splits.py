"""Divides a data set into sessions as a run does, but without looking for its image files."""

from fscil_plugins._benchmark.datasets import dataset_member, index_lists_of, load_installed
from fscil_plugins._benchmark.split import make_split
from fscil_plugins._common.settings import Settings


def open_and_split(name, root, **other_settings):
    settings = Settings(dataset=name, root=root, **other_settings)
    member = dataset_member(name, {})
    data = load_installed(member, settings.root, may_download=False)
    return data, make_split(data, member.plugin.benchmark, index_lists_of(settings, member, data), settings, 0)


def images_per_session(split):
    return [len(rows) for rows in split.train]
