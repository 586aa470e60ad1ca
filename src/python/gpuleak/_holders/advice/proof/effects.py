"""What libraries' functions do with a tensor, by their dotted names. One that is not here may do
anything. `()` in a name stands for a call, so "logging.getLogger().info" is a logger's method.

PyTorch's own lists of operators are read from the release that is loaded.
"""

import re
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any

from gpuleak._holders import inspecting


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _names(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern})$", re.VERBOSE)


# Attributes and methods of tensors.
AUTOGRAD = _words(
    """backward grad grad_fn requires_grad requires_grad_ retain_grad retains_grad is_leaf detach_
    register_hook register_post_accumulate_grad_hook output_nr"""
)
STORAGE = _words(
    """storage untyped_storage storage_offset data_ptr stride is_contiguous is_set_to as_strided
    _base _version share_memory_"""
)
FACTS = _words(
    """item tolist size shape numel nelement dim ndim ndimension dtype device layout nbytes
    element_size get_device equal allclose is_cuda is_cpu is_sparse is_tensor is_floating_point
    is_complex is_nonzero is_contiguous stride data_ptr storage_offset"""
)
WITHOUT_GRAPH = _words(
    """detach data numpy argmax argmin argsort isnan isinf isfinite zeros_like ones_like empty_like
    new_zeros new_ones new_empty new_full"""
)
# They change one object, and not the others that share its storage. So does assigning to `.data`.
RESHAPES = _words(
    """squeeze_ unsqueeze_ t_ transpose_ swapaxes_ swapdims_ resize_ resize_as_ as_strided_ set_"""
)
TENSOR_ATTRIBUTES = _words("T mT H mH data real imag")
# The result may share the storage of the first operand.
VIEWS = TENSOR_ATTRIBUTES | _words(
    """adjoint alias as_strided as_tensor asarray atleast_1d atleast_2d atleast_3d bfloat16 bool
    broadcast_tensors broadcast_to byte cdouble cfloat char chunk conj conj_physical contiguous cpu
    cuda detach diagonal double dropout dropout1d dropout2d dropout3d alpha_dropout dsplit einsum
    expand expand_as feature_alpha_dropout flatten float from_dlpack from_numpy frombuffer half
    hsplit indices int long meshgrid moveaxis movedim narrow numpy permute pin_memory positive ravel
    reshape reshape_as resolve_conj resolve_neg select short split split_with_sizes squeeze
    sum_to_size swapaxes swapdims t tensor_split to to_dense transpose type type_as unbind unflatten
    unfold unsafe_chunk unsafe_split unsqueeze values view view_as view_as_complex view_as_real
    vsplit"""
)
# No array, number or module has these.
ONLY_OF_TENSORS = _words("detach square unsqueeze contiguous softmax log_softmax")
# With more operands than one, or always, the result is a tuple.
SOMETIMES_SEVERAL = _words("max min median nanmedian nonzero unique unique_consecutive")
SEVERAL = _words(
    """sort topk kthvalue mode cummax cummin aminmax std_mean var_mean split split_with_sizes chunk
    unbind tensor_split hsplit vsplit dsplit meshgrid broadcast_tensors svd qr eig eigh slogdet
    lstsq lu frexp histogram multi_head_attention_forward"""
)

# Methods of the built-in containers.
TAKES_ITEM = _words("get get_nowait pop popleft setdefault")
KEEPS_ITEMS = _words(
    "clear reverse rotate move_to_end keys qsize empty full maxlen task_done join sort index count"
)
MUTATES = _words(
    """append appendleft add put put_nowait insert setdefault extend extendleft update clear pop
    popleft popitem remove reverse sort fill"""
)

CONTAINERS = _names(
    r"""builtins\.(list|tuple|dict) | collections\.(deque|defaultdict|OrderedDict|Counter)
    | queue\.(Queue|LifoQueue|SimpleQueue)"""
)
NAMESPACES = _names(r"types\.SimpleNamespace | argparse\.(Namespace|.*\.parse_args)")
NAMED_TUPLES = _names(r"collections\.namedtuple\(\) | typing\.NamedTuple(\(\))?")
# The result has the items of the first argument.
REORDERS = _names(
    r"""builtins\.(list|tuple|sorted|reversed|iter) | collections\.deque | tqdm\.[\w.]+
    | random\.(sample|choices|shuffle)"""
)
PICKS = _names(r"builtins\.(next|max|min) | random\.choice")
COMPUTES = _names(r"builtins\.(sum|abs|round|pow) | copy\.deepcopy")
# These take numbers or text from a tensor, and keep no use for the tensor.
CONSUMES = _names(
    r"""builtins\.(print|len|float|int|bool|str|repr|format|isinstance|type|hasattr|any|all|range)
    | (math|statistics|pprint|json|warnings)\.\w+ | torch\.(save|tensor) | pickle\.dumps?
    | (logging(\.getLogger\(\))?|loguru\.logger)\.(debug|info|warning|error|critical|exception|log)
    | (torch\.utils\.tensorboard(\.writer)?|tensorboardX)\.SummaryWriter\(\)\.add_(?!graph)\w+
    | wandb(\.init\(\)|\.run)?\.log | mlflow\.log_metrics? | matplotlib\.pyplot\.[\w.()]+
    | tqdm\.[\w.]+\(\)\.(set_postfix|set_description) | optuna\.[\w.]*Trial\(\)\.report
    | torch\.optim\.lr_scheduler\.\w+\(\)\.step
    | (pytorch_lightning|lightning(\.pytorch)?)\.LightningModule\(\)\.log(_dict)?"""
)
DIFFERENTIATES = _names(r"torch\.(autograd|func)\..* | .*\(\)\.backward | .*GradScaler\(\)\.scale")
# As decorators or in a `with`, these run none of the user's code, and let every exception through.
TRANSPARENT = _names(
    r"""builtins\.(staticmethod|classmethod|property|open\(\)) | dataclasses\.dataclass(\(\))?
    | torch\.(no_grad|enable_grad|inference_mode|set_grad_enabled|device)(\(\))?
    | torch(\.cuda|\.cpu)?(\.amp)?\.autocast\(\) | gpuleak\.run\(\) | tqdm\.[\w.]+\(\)
    | tempfile\.TemporaryDirectory\(\) | wandb\.init\(\) | mlflow\.start_run\(\)"""
)
# They may read any attribute of their first argument.
REFLECTS = ("getattr", "hasattr", "vars", "asdict", "astuple")
RUNS_TEXT = ("eval", "exec", "attrgetter", "methodcaller")
SEES_OWN_SCOPE = ("locals", "vars", "dir")  # If they are given no object.
SEES_VARIABLES = (*SEES_OWN_SCOPE, "globals", "eval", "exec")
# They have gone through a generator by the time that they return.
EXHAUSTS = _words(
    "list tuple dict set frozenset sorted sum min max any all join extend update mean fsum"
)

FORWARD_HOOKS = _words(
    """register_forward_hook register_forward_pre_hook register_module_forward_hook
    register_module_forward_pre_hook"""
)
# A module's methods that return the module.
FLUENT = _words("to cuda cpu eval train float double half bfloat16 requires_grad_ apply")
_SEQUENCE = "torch.nn.Sequential"
_RECURRENT = _names(r"torch\.nn\.(RNN|GRU|LSTM|LSTMCell|\w*MaxPool\dd|AdaptiveLogSoftmax\w*)")
# When no input needs a gradient, these take a fast path that gives other results.
_FAST_PATHS = _names(r"torch\.nn\.(Transformer\w*|MultiheadAttention)")
_NO_LAYERS = _names(r"torch\.nn\.(Module\w*|Parameter\w*|Buffer|DataParallel|Container)")
_PASSES_ON = _names(r"torch\.nn\.(Identity|Flatten|Unflatten|\w*Dropout\w*)")
_OPERATOR = re.compile(r"torch\.(?:(nn\.functional|linalg|fft|special)\.)?([a-z]\w*)$")
_INERT = _names(
    r"""(numpy|tqdm|gpuleak|matplotlib|pandas)(\..*)? | torch\.(cuda|backends|nn\.init)\..*
    | torch\.(utils\.data|distributions)\..*
    | torch\.(manual_seed|no_grad|inference_mode|autocast|device|save|set_num_threads|Tensor|Size
        |Generator|is_tensor|nn\.(Module\w*|Parameter\w*|Sequential))"""
)
_LOADS_CODE = _words("importlib runpy code pickle marshal shelve ctypes inspect gc.get_objects")


def live(name: str) -> Any:
    """The object with that name, if its library has been imported."""
    first, *rest = name.split(".")
    found = sys.modules.get(first)
    for word in rest:
        found = (
            inspecting.attributes(found).get(word) if inspecting.is_a(found, ModuleType) else None
        )
    return found


def imports_users_module(name: str) -> bool:
    """Whether the module of a library's function has one of the user's, and so its variables."""
    module = live(name.rpartition(".")[0])
    names = inspecting.attributes(module) if inspecting.is_a(module, ModuleType) else {}
    modules = (each for each in list(names.values()) if inspecting.is_a(each, ModuleType))
    titles = (inspecting.attributes(each).get("__name__") for each in modules)
    return any(type(title) is str and inspecting.is_users_module(title) for title in titles)


def has_member(cls: Any, name: str) -> bool:
    bases = inspecting.mro(cls) if inspecting.is_a(cls, type) else ()
    return any(name in inspecting.class_dict(base) for base in bases)


def may_use_attribute(cls: Any, name: str) -> bool:
    """Whether the code of a library's class may read or call that attribute of its subclass."""
    if not inspecting.is_a(cls, type) or has_member(cls, name):
        return True
    members = [v for b in inspecting.mro(cls) for v in list(inspecting.class_dict(b).values())]
    members = [each.fget if type(each) is property else each for each in members]
    functions = filter(None, map(inspecting.function_of, members))
    return any(name in function.__code__.co_names for function in functions)


def is_tensor_method(name: str) -> bool:
    return not name.startswith("_") and has_member(live("torch.Tensor"), name)


def operator_of(name: str) -> str:
    """The last word of a function of PyTorch's that only computes. Otherwise empty."""
    match = _OPERATOR.match(name)
    found = live(name) if match else None
    if not match or found is None or inspecting.is_a(found, (type, ModuleType)):
        return ""
    is_generated = type(found) is BuiltinFunctionType and has_member(
        live("torch._C._VariableFunctionsClass"), match[2]
    )
    is_listed = match[2] in (live("torch.functional.__all__") or ()) or match[2] == "is_tensor"
    is_operator = match[1] or is_generated or is_listed
    return match[2] if is_operator and match[2] != "multi_head_attention_forward" else ""


def is_sequence(name: str) -> bool:
    return name == _SEQUENCE


def is_layer(name: str) -> bool:
    """One of PyTorch's own modules, which computes the same with gradients as without."""
    is_class = name.count(".") == 2 and name.startswith("torch.nn.")
    if not is_class or name == _SEQUENCE or _FAST_PATHS.match(name) or _NO_LAYERS.match(name):
        return False
    return has_member(live(name), "forward")


def returns_one_tensor(layer: str) -> bool:
    return not _RECURRENT.match(layer) and not _PASSES_ON.match(layer)


def may_return_input(layer: str) -> bool:
    return bool(_PASSES_ON.match(layer))


def can_work_in_place(name: str) -> bool:
    """Whether a layer or a function has the option `inplace`."""
    found = live(name)
    if inspecting.is_a(found, type):
        found = inspecting.class_attribute(found, "__init__")
    function = inspecting.function_of(found)
    return function is not None and "inplace" in function.__code__.co_varnames


def is_inert(name: str) -> bool:
    """Whether neither it nor what it gives takes a gradient, or asks if one is being recorded."""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return package not in _LOADS_CODE and name not in _LOADS_CODE
    is_type = inspecting.class_name(type(live(name))) == "dtype"
    return bool(is_type or _INERT.match(name) or operator_of(name) or is_layer(name))
