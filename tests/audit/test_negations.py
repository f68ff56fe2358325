"""An ellipsis may not drop a negation."""

import pytest

from lilith.audit.answer import audit
from lilith.audit.evidence import Evidence, readings_of
from lilith.audit.source_lines import Quote


def audited(source, quote, answer="So it says [1]."):
    evidence = Evidence("", list(readings_of("lease.txt", source)))
    return audit(answer, [Quote("lease.txt", quote, 1)], evidence)


@pytest.mark.parametrize("ellipsis", ["...", "…", ". . .", "[...]", "(…)", "....", "⋯", "．．．"])
def test_no_form_of_ellipsis_drops_one(ellipsis):
    (cited,) = audited("The tenant is not liable.", f"The tenant is {ellipsis} liable").citations
    assert not cited.verified


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("The tenant isn’t liable for repairs.", "The tenant ... liable for repairs"),
        ("The tenant shall NEVER sublet rooms.", "The tenant shall ... sublet rooms"),
        ("The tenant has no right to sublet.", "The tenant has ... right to sublet"),
        ("Rooms are let without furniture.", "Rooms are let ... furniture"),
        ("The tenant cannot sublet rooms.", "The tenant ... sublet rooms"),
        ("The tenant is neither owner nor agent.", "The tenant is ... agent"),
        ("The deposit is non-refundable today.", "The deposit is ... refundable today"),
        ("The tenant is\n**not**\nliable.", "The tenant is ... liable"),
        ("The tenant is, says Dr. Ames, not, says Mr. Dale, liable.", "The tenant is ... liable"),
        ("Rent is due. No tenant may sublet.", "Rent is due ... tenant may sublet"),
        ("No tenant may sublet rooms.", "... tenant may sublet rooms"),
        ("Der Mieter haftet nicht.", "Der Mieter haftet ..."),
        ("Der Mieter hat keinen Anspruch.", "Der Mieter hat ... Anspruch"),
        ("Le locataire n’est plus responsable.", "Le locataire ... responsable"),
        ("El inquilino nunca es responsable.", "El inquilino ... es responsable"),
        ("Арендатор не несёт ответственности.", "Арендатор ... несёт ответственности"),
        ("承租人不承担维修责任。", "承租人……承担维修责任"),
    ],
)
def test_a_dropped_negation_is_named(source, quote):
    (cited,) = audited(source, quote).citations
    assert not cited.verified and "negation" in cited.why


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("The tenant is, in every case, liable.", "The tenant is ... liable"),
        ("The tenant is not, in any case, liable.", "The tenant is not ... liable"),
        ("The tenant of Lease No. 5 is liable.", "The tenant ... is liable"),
        ("The tenant, on notice from the notary, pays.", "The tenant ... pays"),
        ("Rent is due. Pets are not allowed. Keys cost extra.", "Rent is due ... Keys cost extra"),
        ("Pets are not allowed. The tenant pays, not us.", "... The tenant pays ..."),
        ("The tenant is not liable. From May the tenant is fully liable.", "tenant is ... liable"),
    ],
)
def test_a_fair_ellipsis_keeps_its_tick(source, quote):
    assert audited(source, quote).citations[0].verified


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("The tenant is not liable.", "The tenant is … liable"),
        ("The tenant is not liable.", "The tenant is [fully] liable"),
        ("The tenant is liable.", "The tenant is [not] liable"),
    ],
)
def test_a_quotation_in_the_answer_keeps_the_sense_too(source, said):
    (found,) = audited(source, source, f'It says "{said}" [1].').findings
    assert (found.kind, found.verdict) == ("quotation", "failed")
