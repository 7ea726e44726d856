import pytest
from conftest import KERNELS
from numpy.testing import assert_array_equal
from private_daemon import EXAMPLES, wait_until

import gantry

ONE = {"grid": 1, "block": 1}


@pytest.mark.parametrize(
    "name",
    ["lone", "shapes::lone", "_ZN6shapes4loneEPi"],
)
def test_a_kernel_answers_to_each_of_its_names(gpu, kernels, name):
    x = gpu.zeros(1, "i4")
    kernels[name](x, **ONE)
    assert x[0] == 7


def test_a_missing_or_ambiguous_kernel_lists_the_choices(kernels):
    assert kernels["twice<float>"].name == "shapes::twice<float>"
    with pytest.raises(gantry.NotFoundError, match=r"any of .*twice<float>.*twice<int>"):
        kernels["twice"]
    with pytest.raises(AttributeError, match=r"no kernel bmup; it has .*bump"):
        _ = kernels.bmup
    assert "bump" in dir(kernels)


def test_variables(gpu, kernels):
    kernels.bump(5, grid=2, block=3)
    assert kernels.variable("tally", "u4").get().tolist() == [30]
    x = gpu.put([1, 1, 2], "f4")
    kernels.variable("weights", "f4").set([2, 3, 4])
    kernels.weigh(x, grid=1, block=3)
    assert_array_equal(x.get(), [2, 3, 8])
    with pytest.raises(gantry.NotFoundError, match=r"it has .*tally"):
        kernels.variable("count", "u4")
    with pytest.raises(gantry.InvalidError, match="12 bytes"):
        kernels.variable("weights", "f8")


def test_a_named_module_is_shared_with_its_variables(gpu, kernels):
    kernels.publish("shared")
    with gantry.connect() as other:
        other.module("shared").bump(4, **ONE)
        with pytest.raises(gantry.InvalidError, match=r"write gpu.module\('shared'\)"):
            other.buffer("shared")
    assert kernels.variable("tally", "u4").get()[0] == 4


def test_load_takes_bytes_and_a_name(gpu):
    ptx = (EXAMPLES / "saxpy.ptx").read_bytes()
    module = gpu.load(ptx, name="m")
    assert (module.name, module.describe()["format"]) == ("m", "ptx")
    with pytest.raises(gantry.ExistsError):
        gpu.load(ptx, name="m", if_absent=True)
    with pytest.raises(ValueError, match=r"ptx\.encode"):
        gpu.load(ptx.decode())
    with pytest.raises(TypeError, match="defines"):
        gpu.load(ptx, defines={"A": 1})
    with pytest.raises(FileNotFoundError):
        gpu.load(EXAMPLES / "absent.ptx")
    with pytest.raises(gantry.BadModuleError):
        gpu.load(b"rubbish")


def test_compile_takes_macros_headers_and_instances(gpu, tmp_path):
    (tmp_path / "factor.h").write_text("constexpr int FACTOR = 3;\n")
    source = """
        #include <factor.h>
        #ifdef LOUD
        #warning "mind the step"
        #endif
        template <typename T> __global__ void grow(T *x) { *x = *x * FACTOR + STEP; }
    """
    module = gpu.compile(
        source,
        defines={"STEP": 4, "LOUD": None},
        include=[tmp_path],
        instances=["grow<unsigned>"],
        cache=False,
    )
    x = gpu.put([2], "u4")
    module["grow<unsigned>"](x, **ONE)
    assert x[0] == 10
    assert "mind the step" in module.log
    with pytest.raises(TypeError, match="instances takes a list"):
        gpu.compile(source, instances="grow<int>")


def test_a_compile_error_shows_its_log(gpu):
    with pytest.raises(gantry.BadModuleError) as caught:
        gpu.compile("__global__ void f() { oops; }", path="mine.cu")
    assert "mine.cu(1)" in caught.value.log
    assert "oops" in caught.value.__notes__[0]


def test_what_kernels_print_goes_to_stderr(kernels, capsys):
    kernels.greet(5, **ONE)
    assert capsys.readouterr() == ("", "héllo 5\n")


def test_on_output_receives_it_and_may_not_use_the_connection():
    heard = []

    def listen(text):
        with pytest.raises(RuntimeError, match="in the middle of one of its calls"):
            gpu.status()
        heard.append(text)

    with gantry.connect(on_output=listen) as gpu:
        gpu.load(KERNELS).greet(6, **ONE)
    assert heard == ["héllo 6\n"]


def test_a_fault_names_its_suspects_and_spares_the_rest(gpu, kernels):
    damaged, spared = gpu.zeros(1, "i4", name="damaged"), gpu.put([1, 2])
    with pytest.raises(gantry.FaultError) as caught:
        kernels.fall(damaged, **ONE)
    assert (caught.value.code, caught.value.suspect) == ("fault", ("damaged",))
    assert caught.value.ran != "no"
    assert (spared.sum(), damaged.describe()["suspect"]) == (3, True)
    damaged.clear_suspect()
    assert not damaged.describe()["suspect"]


def test_a_timeout_stops_the_kernel(gpu, gate):
    with pytest.raises(gantry.TimedOutError):
        gpu.run(gate.launch, timeout=0.05)
    wait_until(lambda: gpu.status()["serving"])
    assert gpu.put([1]).sum() == 1
