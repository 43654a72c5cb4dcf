"""Sequences in the reference's coordinates, judged by what was planted and by Nextclade's alignment."""

from collections import Counter

import pytest

import mutstore
from mutstore import InputError, UsageError
from tests.builders import GENOME, mutated, new_store, run, write_fasta
from tests.loading import read_sequences
from tests.needs import real_data


def exported(store, folder, **options):
    store.export_fasta(folder / "aligned.fasta", aligned=True, **options)
    return read_sequences(folder / "aligned.fasta")


def test_a_genome_comes_back_without_its_insertions(new_address, tmp_path):
    code = next(code for code, bases in {"R": "AG", "Y": "CT"}.items() if GENOME[149] in bases)
    changed = mutated(100)[:149] + code + GENOME[150:200] + "N" * 20 + GENOME[220:]
    gap = next(at for at in range(300, 400) if GENOME[at - 1] != GENOME[at + 4] and GENOME[at] != GENOME[at + 5])
    genomes = {"changed": changed[10:], "indels": GENOME[:100] + "ACGTTGCA" + GENOME[100:gap] + GENOME[gap + 5 :]}
    with new_store(new_address(), tmp_path) as store:
        store.load(write_fasta(tmp_path / "a.fasta", genomes))
        expected = {"changed": "N" * 10 + changed[10:], "indels": GENOME[:gap] + "-----" + GENOME[gap + 5 :]}
        assert exported(store, tmp_path) == expected
        contig = next(iter(store.info()["contigs"]))
        (tmp_path / "mask.bed").write_text(f"{contig}\t95\t105\n")
        masked = exported(
            store, tmp_path, mask=tmp_path / "mask.bed", region=f"{contig}:91-110", where="sample=changed"
        )
        assert masked == {"changed": GENOME[90:95] + "N" * 10 + GENOME[105:110]}
        (tmp_path / "mask.bed").write_text("elsewhere\t95\t105\n")
        with pytest.raises(InputError, match="line 1"):
            exported(store, tmp_path, mask=tmp_path / "mask.bed")
        with pytest.raises(UsageError, match="aligned=True"):
            store.export_fasta(tmp_path / "a.fasta", region=contig)


def test_fractions_and_depths_decide_the_letters_of_a_vcf(tmp_path):
    contigs = {"one": "ACGT" * 10, "two": "TTGACCAGTA"}
    head = '##fileformat=VCFv4.2\n##INFO=<ID=AF,Number=A,Type=Float,Description="">\n'
    head += '##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n'
    records = [("one", 1, "A", "G", 500, 0.9), ("one", 2, "C", "T", 500, 0.3), ("one", 3, "G", "A", 500, 0.5)]
    records += [("one", 5, "A", "C", 20, 1), ("two", 3, "GA", "G", 500, 0.9), ("two", 7, "AG", "A", 500, 0.3)]
    lines = ("{}\t{}\t.\t{}\t{}\t.\tPASS\tDP={};AF={}\n".format(*record) for record in records)
    (tmp_path / "s.vcf").write_text(head + "".join(lines))
    with new_store(tmp_path / "store.db", tmp_path, contigs) as store:
        store.load(tmp_path / "s.vcf", assume_covered=True)
        rest = contigs["one"][5:]
        assert exported(store, tmp_path) == {"s": "GCRTC" + rest + "TTG-CCAGTA"}
        assert exported(store, tmp_path, min_fraction=0.2, min_depth=50) == {"s": "GYRTN" + rest + "TTG-CCANTA"}
    done = run("--store", "store.db", "export", "--aligned", "--region", "two", cwd=tmp_path)
    assert done.stdout == ">s\nTTG-CCAGTA\n"


@pytest.mark.long
def test_real_genomes_equal_nextclades_alignment(tmp_path):
    theirs = dict(list(read_sequences(real_data("rsv-a/expected/aligned.fasta.xz")).items())[::50])
    genomes = read_sequences(real_data("rsv-a/sequences.fasta.xz"))
    with mutstore.init(tmp_path / "rsv.db", reference=real_data("rsv-a/reference.fasta")) as store:
        store.load(write_fasta(tmp_path / "some.fasta", {name: genomes[name] for name in theirs}))
        ours = exported(store, tmp_path)
    pairs = [pair for name, letters in ours.items() for pair in zip(letters, theirs[name], strict=True)]
    differing = Counter(
        "gap" if "-" in pair else "N" if "N" in pair else "base" for pair in pairs if len(set(pair)) > 1
    )
    print(f"{len(ours)} genomes, {len(pairs):,} letters. Differences: {differing}")
    assert len(ours) >= 0.99 * len(theirs)
    # Gaps are left out: aligners place them differently in a repeat, and Nextclade makes long ones in fragments.
    assert differing["base"] + differing["N"] <= 0.0001 * len(pairs)
