"""The stages that give the manifest columns, in the order of those columns."""

from vcprep.dataset.manifest import Manifest
from vcprep.stages.features.records import PITCH_COLUMNS
from vcprep.stages.quality.records import FLAG_COLUMNS
from vcprep.stages.transcripts.records import TEXT_COLUMNS

MANIFEST = Manifest([PITCH_COLUMNS, FLAG_COLUMNS, TEXT_COLUMNS])
