"""RSV: load, find the F-protein changes that are rising, plot one by country, and get the same count in CQL."""

from collections import Counter
from functools import partial
from xml.etree import ElementTree

import pytest
from xopen import xopen

from tests.builders import parsed, run
from tests.loading import read_sequences
from tests.needs import real_data

pytestmark = pytest.mark.long

YEARS = [str(year) for year in range(2015, 2025)]


def residues_by_nextclade(codon):
    """How many samples have each residue of F there, by year and country."""
    proteins = read_sequences(real_data("rsv-a/expected/translations.fasta.xz"))
    with xopen(real_data("rsv-a/metadata.tsv.gz")) as sheet:
        rows = [row for row in parsed(sheet.read()) if row["sample_collection_date"][:4] in YEARS]
    return Counter(
        (row["sample_collection_date"][:4], row["geo_loc_country"], protein[codon - 1])
        for row in rows
        if (protein := proteins.get(f"{row['insdc_accession_full']}|F"))
    )


def test_the_job(new_keyspace, tmp_path):
    data, mutstore = real_data("rsv-a"), partial(run, "--store", new_keyspace(), cwd=tmp_path)
    mutstore("init", "--reference", data / "reference.fasta", "--annotation", data / "annotation.gff3")
    loaded = mutstore("load", data / "sequences.fasta.xz", "--metadata", data / "metadata.tsv.gz")
    assert "13,221 added" in loaded.stderr

    window = "--from", "2015", "--by", "year"
    rising = mutstore("rising", "--amino-acids", "--gene", "F", *window, "--check-field", "geo_loc_country")
    top = parsed(rising.stdout)[0]
    assert top["mutation"] == "F:A103T"
    assert float(top["ci_low"]) > 0
    assert "geo_loc_country=USA" in top["warning"]

    rows = parsed(mutstore("frequency", "F:A103T", *window, "--group-by", "geo_loc_country", "--plot", "f.svg").stdout)
    carriers = Counter({(row["period"], row["geo_loc_country"]): int(row["count"]) for row in rows})
    assert carriers == Counter({key[:2]: count for key, count in residues_by_nextclade(103).items() if key[2] == "T"})
    assert any("USA" in text for text in ElementTree.parse(tmp_path / "f.svg").getroot().itertext())

    def counted(table, condition):
        statement = f"SELECT count(*) FROM {table} WHERE year IN ({', '.join(YEARS)}) AND precision = 'day' {condition}"
        return int(parsed(mutstore("cql", "-e", statement).stdout)[0]["count"])

    count = counted("aa_mutations", "AND gene = 'F' AND mutation = '103-MUT-T' AND fraction >= 0.5 ALLOW FILTERING")
    unread = counted("aa_unread", "AND gene = 'F' AND start <= 103 AND stop >= 103 ALLOW FILTERING")
    assert count == int(top["count"]) == carriers.total()
    assert counted("samples_by_date", "") - unread == int(top["covered"]) == sum(int(row["covered"]) for row in rows)
