// PYBIND11_MODULE and TORCH_LIBRARY. Each of their blocks runs when the library is opened, and tells Python its names.
#pragma once

namespace workbench_torch {

// A C++ function that takes Python's values.
struct Function {
    // `loading` is the index of the argument that is being converted, and -1 once the function itself runs.
    Object (*call)(void* callable, const Object* arguments, int& loading);
    void* callable;
    Message parameters{}, result{};  // their types, each followed by a line end
    bool is_wrapped = false;         // by wrap_pybind_function, which makes any std::exception a RuntimeError
};

template <class T>
decltype(auto) lvalue(T&& temporary) {
    return static_cast<T&>(temporary);
}

template <class Callable, class Result, class... Parameters, size_t... I>
Function* function_of(Callable callable, Result (*)(Parameters...), std::index_sequence<I...>) {
    auto call = [](void* held, [[maybe_unused]] const Object* arguments, int& loading) {
        auto callable = [&](Parameters&&... values) -> Result {
            loading = -1;
            return (*static_cast<Callable*>(held))(static_cast<Parameters&&>(values)...);
        };
#define WORKBENCH_CALL \
    callable(static_cast<Parameters&&>(lvalue((loading = I, CasterOf<Parameters>::load(arguments[I]))))...)
        if constexpr (std::is_void_v<Result>) {
            return WORKBENCH_CALL, Object();
        } else {
            return CasterOf<Result>::cast(WORKBENCH_CALL);
        }
#undef WORKBENCH_CALL
    };
    auto* function = new Function{call, new Callable(callable)};
    ((CasterOf<Parameters>::spell(function->parameters), function->parameters.add("\n")), ...);
    CasterOf<Result>::spell(function->result);
    return function;
}

template <class Result, class... Parameters>
Function* function_of(Result (*callable)(Parameters...)) {
    return function_of(callable, callable, std::index_sequence_for<Parameters...>());
}
template <class Lambda, class Result, class... Parameters>
Function* function_of(Lambda lambda, Result (Lambda::*)(Parameters...) const) {
    return function_of(lambda, static_cast<Result (*)(Parameters...)>(nullptr),
                       std::index_sequence_for<Parameters...>());
}
template <class Lambda>
auto function_of(Lambda lambda) -> decltype(&Lambda::operator(), static_cast<Function*>(nullptr)) {
    return function_of(lambda, &Lambda::operator());
}
inline Function* function_of(Function* function) { return function; }

// `kind` is module, def or impl. The last two have an operator's namespace, and impl has a dispatch key.
struct Block {
    const char *kind, *space, *key;
    void (*body)(const Block&);
    Block* next = nullptr;

    int add();
    void define(const char* name, Function*, std::initializer_list<Object> extras = {}) const;
};

}  // namespace workbench_torch

namespace pybind11 {

struct none {};

// Only as a function's result.
struct tuple {
    workbench_torch::Object object;
};
template <class... Items>
tuple make_tuple(const Items&... items) {
    return {workbench_torch::tuple_of({workbench_torch::to_python(items)...})};
}

struct arg {
    explicit arg(const char* name);
    template <class T>
    arg operator=(const T& value) const {
        if constexpr (std::is_same_v<T, none> || std::is_null_pointer_v<T>) {
            return with_default({});
        } else {
            return with_default(workbench_torch::to_python(value));
        }
    }
    arg with_default(const workbench_torch::Object&) const;

    workbench_torch::Object description;  // a tuple of the name, and of the default if there is one
};

struct module_ {
    template <class Callable, class... Extras>
    module_& def(const char* name, Callable callable, const Extras&... extras) {
        block.define(name, workbench_torch::function_of(callable), {extra(extras)...});
        return *this;
    }
    const char*& doc() { return ignored_doc; }

    static workbench_torch::Object extra(const char* doc) { return workbench_torch::to_python(doc); }
    static workbench_torch::Object extra(const arg& argument) { return argument.description; }

    const workbench_torch::Block& block;
    const char* ignored_doc = "";
};
using module = module_;

template <class... Parameters>
struct overload_chooser {
    template <class Result>
    constexpr auto operator()(Result (*function)(Parameters...)) const {
        return function;
    }
};
template <class... Parameters>
constexpr overload_chooser<Parameters...> overload_cast{};

}  // namespace pybind11

namespace py = pybind11;

template <>
struct workbench_torch::Caster<pybind11::tuple> {
    static Object cast(const pybind11::tuple& value) { return value.object; }
    static void spell(Message& text) { text.add("tuple"); }
};

namespace torch {

template <class Callable>
workbench_torch::Function* wrap_pybind_function(Callable callable) {
    workbench_torch::Function* function = workbench_torch::function_of(callable);
    function->is_wrapped = true;
    return function;
}

struct Library {
    Library& def(const char* schema) { return block.define(schema, nullptr), *this; }
    template <class Callable>
    Library& def(const char* name_or_schema, Callable callable) {
        return block.define(name_or_schema, wrap_pybind_function(callable)), *this;
    }
    template <class Callable>
    Library& impl(const char* name, Callable callable) {
        return impl_for(block.key, name, callable);
    }
    template <class Callable>
    Library& impl(const char* name, DeviceType device, Callable callable) {
        return impl_for(device == kCUDA ? "CUDA" : device == kCPU ? "CPU" : "Meta", name, callable);
    }
    template <class Callable>
    Library& impl_for(const char* key, const char* name, Callable callable) {
        return workbench_torch::Block{"impl", block.space, key}.define(name, wrap_pybind_function(callable)), *this;
    }

    const workbench_torch::Block& block;
};

}  // namespace torch

#define WORKBENCH_BLOCK(body, Type, variable, kind, space, key)                   \
    static void body(Type&);                                                      \
    static int C10_CONCATENATE(body, _added) =                                    \
        (new ::workbench_torch::Block{kind, space, key,                           \
                                      [](const ::workbench_torch::Block& block) { \
                                          Type definitions{block};                \
                                          body(definitions);                      \
                                      }})                                         \
            ->add();                                                              \
    void body(Type& variable)
#define WORKBENCH_UNIQUE C10_CONCATENATE(workbench_block_, __LINE__)

#define PYBIND11_MODULE(name, variable) \
    WORKBENCH_BLOCK(workbench_module, ::pybind11::module_, variable, "module", "", "")
#define TORCH_LIBRARY(space, variable) WORKBENCH_BLOCK(WORKBENCH_UNIQUE, ::torch::Library, variable, "def", #space, "")
#define TORCH_LIBRARY_FRAGMENT(space, variable) \
    WORKBENCH_BLOCK(WORKBENCH_UNIQUE, ::torch::Library, variable, "def", #space, "")
#define TORCH_LIBRARY_IMPL(space, key, variable) \
    WORKBENCH_BLOCK(WORKBENCH_UNIQUE, ::torch::Library, variable, "impl", #space, #key)
#define TORCH_FN(function) (function)
