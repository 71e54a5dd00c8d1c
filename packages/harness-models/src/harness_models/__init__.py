"""Model backends for harness: requests in, responses out."""

from harness_models.protocol.backend import Backend as Backend
from harness_models.protocol.backend import BackendFactory as BackendFactory
from harness_models.protocol.backend import ModelIdentity as ModelIdentity
from harness_models.protocol.backend import OnlyGeneratesError as OnlyGeneratesError
from harness_models.protocol.backend import ruler_of as ruler_of
from harness_models.protocol.decoding import Decoding as Decoding
from harness_models.protocol.replies import PLAIN_TAGS as PLAIN_TAGS
from harness_models.protocol.replies import read_reply as read_reply
from harness_models.protocol.requests import Bill as Bill
from harness_models.protocol.requests import Failure as Failure
from harness_models.protocol.requests import Generate as Generate
from harness_models.protocol.requests import Likelihood as Likelihood
from harness_models.protocol.requests import Output as Output
from harness_models.protocol.requests import Reply as Reply
from harness_models.protocol.requests import Request as Request
from harness_models.protocol.requests import Response as Response
from harness_models.protocol.requests import ScoreContinuation as ScoreContinuation
from harness_models.protocol.requests import ScoreText as ScoreText
from harness_models.protocol.requests import estimate_prompt_tokens as estimate_prompt_tokens
from harness_models.registry import BACKENDS as BACKENDS

__version__ = "0.4.0"
