"""The run config of harness, and the errors that its users can fix."""

from harness_config.chat import Chat as Chat
from harness_config.chat import Message as Message
from harness_config.chat import Prompt as Prompt
from harness_config.chat import text_in as text_in
from harness_config.config import EvaluatorConfig as EvaluatorConfig
from harness_config.config import settings_affecting as settings_affecting
from harness_config.environment import require_extra as require_extra
from harness_config.errors import ConfigError as ConfigError
from harness_config.errors import HarnessError as HarnessError
from harness_config.errors import MissingDataError as MissingDataError
from harness_config.errors import ModelError as ModelError
from harness_config.errors import NotPermittedError as NotPermittedError
from harness_config.errors import OutputError as OutputError
from harness_config.errors import SkippedError as SkippedError
from harness_config.errors import TaskError as TaskError
from harness_config.errors import suggest as suggest
from harness_config.ruler import Ruler as Ruler
from harness_config.ruler import estimate_tokens as estimate_tokens
from harness_config.scalars import STOP_KEYS as STOP_KEYS
from harness_config.settings import Affects as Affects
from harness_config.text import printable as printable
from harness_config.values import Seeds as Seeds

__version__ = "0.3.0"
