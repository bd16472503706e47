// Uses of PyTorch's C++ API, which test_against_pytorch.py builds with our header and with PyTorch's own.
#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>

using torch::Tensor;
using Tensors = std::vector<Tensor>;

std::string described(const Tensor& x) {
    return c10::str(x.sizes(), x.strides(), x.dim(), " ", x.numel(), " ", x.scalar_type(), " ", x.dtype(), " ", x.device(),
                    " ", x.device().type(), x.is_contiguous(), x.is_cuda(), x.is_cpu(), x.element_size(), " ", x.nbytes(),
                    " ", x.storage_offset(), x.is_floating_point(), x.requires_grad(), int{x.get_device()},
                    x.dtype() == torch::kFloat32, x.options().dtype() != torch::kInt64, x.device() == torch::kCPU,
                    x.is_contiguous(at::MemoryFormat::ChannelsLast), x.sizes() == torch::IntArrayRef({2, 3}));
}

Tensors made(const Tensor& x) {
    int rows = 2;
    std::vector<int64_t> shape = x.sizes().vec();
    shape.push_back(2);
    return {torch::zeros({rows, 3}), torch::zeros({}, x.options()), torch::zeros(4, torch::kInt), torch::ones(shape, x.dtype()),
            torch::zeros_like(x), torch::ones_like(x, x.options().dtype(torch::kDouble)), torch::full({2}, 7),
            torch::full({2}, 0.5), torch::full({2}, true), torch::full_like(x, 1), torch::empty_like(x).zero_(),
            torch::zeros_like(x, torch::MemoryFormat::Contiguous), x.new_zeros({2}), torch::arange(3), torch::arange(0.5, 3),
            torch::zeros({1}, torch::dtype(torch::kHalf).device(torch::kCPU)), torch::zeros({1}, torch::TensorOptions().device("cpu")),
            torch::zeros({1}, torch::TensorOptions().device(x.device()).layout(torch::kStrided)), torch::eye(2),
            torch::tensor({1, 2}), torch::tensor({1.5, 2.5}), torch::tensor(2.5f), torch::tensor(3, x.options()),
            torch::tensor(std::vector<int>{1, 2}), torch::tensor(shape, torch::kInt32), torch::tensor(x.sizes()), Tensor()};
}

Tensors viewed(const Tensor& x) {
    return {x.t(), x.view({-1}), x.reshape(-1), x.permute({1, 0}), x.transpose(0, -1).contiguous(), x.unsqueeze(1).squeeze(),
            x.unsqueeze(0).squeeze(0), x.slice(1, 1), x.slice(1, 0, 3, 2), x.slice(0, std::nullopt, 1), x.select(1, -1), x[1],
            x.narrow(1, 1, 2), x.expand({2, 2, 3}), x.flatten(), x.clone(), x.detach(), x.cpu(), x.to(torch::kDouble),
            x.to(x.dtype()), x.to(torch::kCPU), x.to(x.device(), torch::kInt), x.to(x.options()), x.toType(torch::kLong),
            x.to(torch::ones({1}, torch::kHalf)), x.split(2, 1)[1], torch::cat({x, x}, 1), torch::stack(Tensors{x, x})};
}

Tensors reduced(const Tensor& x) {
    auto [values, indexes] = torch::max(x, 1, true);
    return {x.sum(), x.sum(0), x.sum({1, 0}, true), x.sum(torch::kDouble), torch::sum(x, -1), x.max(), values, indexes,
            torch::max(x, x.flip(0)), x.argmax(), x.cumsum(1), x.clamp(1, 3), x.clamp(std::nullopt, 2.5), x.pow(2), pow(2, x),
            std::get<0>(x.sort(-1, true)), torch::where(x > 1, x, 0.5), x.to(torch::kFloat).var(1), x.to(torch::kFloat).var(true),
            torch::std(x.to(torch::kFloat), 0), torch::matmul(x, x.t()), x.add(x, 2), x.div(2, "floor")};
}

Tensors combined(const Tensor& x, const Tensor& y) {
    return {x + y, x * y, x / y, x + 1, 1.5 + x, x * 2.5, 2 * x, x / 2, x < y, x >= 2, 2 <= x, x == y, x != 1, 1 > x, x % 2};
}
Tensor subtracted(const Tensor& x, const Tensor& y) { return -x - y - 1; }
Tensor from_a_number(const Tensor& x, int which) { return which == 0 ? 2.5 - x : which == 1 ? 6 / x : 7 % x; }
Tensor masked(const Tensor& x, const Tensor& y) { return (x & y) | (~x ^ y); }

Tensor written(Tensor x, const Tensor& y) {
    x += y, x *= 2, x -= 1, x[0] = 5, x[1][0] = y[0][1];
    x.slice(1, 2).copy_(y.slice(1, 2)).mul_(3);
    torch::add_out(x, x, y);
    return x;
}

std::string reshaped_in_place(Tensor x) {
    Tensor alias = x;
    std::string before = c10::str(alias.sizes());
    x.t_().unsqueeze_(0);
    std::string after = c10::str(alias.sizes(), alias.strides());
    x.resize_({40}).zero_();
    return c10::str(before, after, alias.size(-1));
}

Tensor convolved(const Tensor& x, const Tensor& weight, std::optional<Tensor> bias) {
    return torch::conv2d(x, weight, bias, {1, 2}, 1) + torch::conv2d(x, weight, {}, {1, 2}, {1, 1}, 1, 1);
}

double dispatched(const Tensor& x) {
    return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::ScalarType::BFloat16, x.scalar_type(), "dispatched", [&] {
        at::acc_type<scalar_t, true> sum = 0;
        auto rows = x.accessor<scalar_t, 2>();
        for (int64_t i = 0; i < rows.size(0); i++) sum += rows[i][1];
        return 1000.0 * sizeof sum + 100 * sizeof(at::acc_type<scalar_t, false>) + 10 * sizeof(at::opmath_type<scalar_t>) + sum;
    });
}

int64_t dispatched_whole(const Tensor& x) {
    int64_t result = 0;
    AT_DISPATCH_INTEGRAL_TYPES(x.scalar_type(), "whole", ([&] { result = x.data_ptr<scalar_t>()[1] + sizeof(scalar_t); }));
    return result;
}

std::string caught(const Tensor& x) {
    try {
        x.view({7});
    } catch (const c10::Error& error) {
        return error.what_without_backtrace();
    }
    return "nothing";
}

void failed(int which, const Tensor& x) {
    TORCH_CHECK(which != 0, "x has ", x.size(0), " rows, ", 2.5f, ' ', true, std::string(" and "), x.scalar_type());
    TORCH_CHECK_VALUE(which != 1, "a value");
    TORCH_CHECK_INDEX(which != 2, "an index");
    TORCH_CHECK_TYPE(which != 3, "a type");
    if (which == 4) AT_ERROR("an error, ", 4);
    if (which == 5) throw std::invalid_argument("an argument");
    if (which == 6) throw std::out_of_range("a range");
    if (which == 7) throw std::runtime_error("at run time");
    if (which == 8) x.data_ptr<double>();
    if (which == 9) x.size(2);
    if (which == 10) x.stride(-3);
    if (which == 11) x.sum().size(0);
    if (which == 12) x.item<float>();
    if (which == 13) (x.sum() * 1e20).item<int>();
    if (which == 14) x.accessor<float, 3>();
    if (which == 15) x.matmul(x);
    if (which == 16) x.sizes().at(5);
    if (which == 17) x.transpose(0, 4);
    if (which == 18) torch::zeros({-1});
    if (which == 19) torch::Device("abacus");
}

Tensor untracked(const Tensor& x) {
    torch::NoGradGuard guard;
    return x * 2;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.doc() = "Uses of the API";
#define EXPORT(name) m.def(#name, &name, "A use");
    EXPORT(described) EXPORT(made) EXPORT(viewed) EXPORT(reduced) EXPORT(combined) EXPORT(subtracted) EXPORT(from_a_number)
    EXPORT(masked) EXPORT(written) EXPORT(reshaped_in_place) EXPORT(dispatched) EXPORT(dispatched_whole) EXPORT(caught)
    EXPORT(failed) EXPORT(untracked)
    m.def("failed_when_wrapped", torch::wrap_pybind_function(failed));
    m.def("convolved", convolved, py::arg("x"), py::arg("weight"), py::arg("bias") = py::none());
    m.def("items", [](const Tensor& x) { return std::tuple(x.item<int64_t>(), x.item().toDouble(), x.item<bool>(), x.item<float>()); });
    m.def("options", [](const Tensor& x) { return py::make_tuple(c10::str(x.options(), torch::TensorOptions()), x, 1); });
    m.def("same", [](Tensor& x) { return x.contiguous(); });
    m.def("numbers", [](int a, float b, bool c, size_t d) { return std::tuple(a, b, c, d); }, py::arg("a"), py::arg("b") = 0.1,
          py::arg("c") = true, py::arg("d") = 4);
    m.def("overloaded", [](double) { return std::string("double"); });
    m.def("overloaded", [](int64_t) { return std::string("int"); });
    m.def("overloaded", [](const Tensor&) { return std::string("tensor"); });
    m.def("overloaded", [](std::vector<int64_t>) { return std::string("list"); });
    m.def("nested", [](Tensors xs, torch::IntArrayRef shape, std::optional<double> scale, std::pair<int, std::string> pair) {
        return std::tuple(xs.size(), shape.vec(), scale, pair, std::vector<std::vector<double>>{{1}, {}});
    });
    m.def("typed", [](at::ScalarType type, torch::Device device, double fill) {
        return std::tuple(torch::full({1}, fill, torch::dtype(type).device(device)), type, device);
    });
}

Tensor scaled(const Tensor& x, double factor, std::optional<Tensor> shift) { return shift ? x * factor + *shift : x * factor; }

TORCH_LIBRARY(SPACE, m) {
    m.def("scaled(Tensor x, float factor=2., *, Tensor? shift=None) -> Tensor");
    m.def("inferred", [](const Tensor& x, int64_t n) { return std::tuple(x.sum(), n + 1); });
}
TORCH_LIBRARY_IMPL(SPACE, CPU, m) { m.impl("scaled", TORCH_FN(scaled)); }
