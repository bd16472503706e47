// What Python calls: workbench_open, and then each function. The linker sends exit(), abort() and assert() here.
#include <setjmp.h>
#include <signal.h>

#include "python.h"

namespace workbench_torch {
namespace {

Block* blocks;

// A way back to Python from code that would end the process.
struct Escape : Call {
    sigjmp_buf way_out;
    char reason[1024];
};

// A jump and not an exception, which the extension could catch. Like exit(), it runs no destructors.
template <class... Values>
void leave(const char* format, Values... values) {
    if (!current_call || current_call->in_python) return;
    auto* escape = static_cast<Escape*>(current_call);
    snprintf(escape->reason, sizeof escape->reason, format, values...);
    siglongjmp(escape->way_out, 1);
}

constexpr int kCrashes[] = {SIGSEGV, SIGBUS, SIGFPE};
struct sigaction earlier_handlers[NSIG];
int catching;

void on_crash(int signal, siginfo_t* information, void*) {
    if (signal == SIGFPE) leave("divided an integer by zero in host code%s", "");
    leave("crashed in host code, at the address %p. Host code cannot read a device tensor's memory",
          information->si_addr);
    sigaction(signal, &earlier_handlers[signal], nullptr);  // it is not ours, and happens again on return
}

void catch_crashes(int change) {
    struct sigaction ours = {};
    ours.sa_sigaction = on_crash, ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    catching += change;
    for (int signal : kCrashes) {
        if (change > 0 && catching == 1) sigaction(signal, &ours, &earlier_handlers[signal]);
        if (change < 0 && catching == 0) sigaction(signal, &earlier_handlers[signal], nullptr);
    }
}

// Python makes and raises the exception.
PyObject* raise(const char* kind, const Object& detail) {
    Object arguments[] = {to_python(kind), detail};
    return PyObject_Vectorcall(hook(NAME("raise")), &arguments[0].pointer, 2, nullptr);
}

template <class... Errors>
bool is_any(const std::exception& error) {
    return (dynamic_cast<const Errors*>(&error) || ...);
}

const char* kind_in_pybind11(const std::exception& error) {
    if (is_any<std::invalid_argument, std::domain_error, std::length_error, std::range_error>(error))
        return "ValueError";
    if (is_any<std::out_of_range>(error)) return "IndexError";
    if (is_any<std::overflow_error>(error)) return "OverflowError";
    return is_any<std::bad_alloc>(error) ? "MemoryError" : "RuntimeError";
}

constexpr const char* kUnconverted =
    "PyTorch gave this function a value, such as a complex number, that the workbench's small header cannot convert to "
    "C++. To build with PyTorch's own headers, add: #include <ATen/TensorUtils.h>";

template <class Work>
[[gnu::noinline]] PyObject* translated(bool is_wrapped, const int& loading, Work work) {
    try {
        Object result = work();
        return Py_IncRef(result.pointer), result.pointer;
    } catch (const Raised& raised) {
        return raised.restore(), nullptr;
    } catch (const PythonError& error) {
        return error.raised.restore(), nullptr;
    } catch (const Mismatch&) {
        if (loading >= 0) return raise("Mismatch", to_python(loading));
        return raise("RuntimeError", to_python(kUnconverted));
    } catch (const Failure& error) {
        return raise(error.kind, to_python(error.what()));
    } catch (const std::exception& error) {
        return raise(is_wrapped ? "RuntimeError" : kind_in_pybind11(error), to_python(error.what()));
    } catch (const char* text) {
        return raise("RuntimeError", to_python(text));
    } catch (...) {
        return raise("RuntimeError", to_python("The function threw something that is no std::exception."));
    }
}

// Takes the function's address, the hooks, whether to be strict, and then the function's own arguments.
PyObject* call_function(PyObject*, PyObject* const* arguments, long) {
    auto* function = reinterpret_cast<const Function*>(PyLong_AsLong(arguments[0]));
    Escape call;
    call.hooks = arguments[1], call.is_strict = arguments[2] == &_Py_TrueStruct;
    Call* const outer = current_call;
    current_call = &call, generation++;
    const bool is_guarded = hook(NAME("is_guarded"));
    if (is_guarded) catch_crashes(+1);
    PyObject* result;
    if (sigsetjmp(call.way_out, false)) {
        result = raise("Ended", to_python(call.reason));
    } else {
        int loading = -1;
        auto* own = reinterpret_cast<const Object*>(arguments + 3);  // an Object is one pointer
        result =
            translated(function->is_wrapped, loading, [&] { return function->call(function->callable, own, loading); });
    }
    if (is_guarded) catch_crashes(-1), fflush(stdout);
    current_call = outer, generation++;
    return result;
}

}  // namespace

int Block::add() {
    Block** last = &blocks;
    while (*last) last = &(*last)->next;
    return *last = this, 0;
}

void Block::define(const char* name, Function* function, std::initializer_list<Object> extras) const {
    Object described = function ? to_python(std::tuple(reinterpret_cast<int64_t>(function), function->parameters.text(),
                                                       function->result.text()))
                                : Object();
    invoke(hook(NAME("define")),
           {to_python(kind), to_python(space), to_python(key), to_python(name), described, tuple_of(extras)});
}

// Gives the Python function through which all others are called, and the address of the one that runs the blocks.
extern "C" [[gnu::visibility("default")]] PyObject* workbench_open() {
    static PyMethodDef entry = {"call", call_function, kFastCall, nullptr};
    static Function run_blocks{[](void*, const Object*, int&) {
        for (Block* block = blocks; block; block = block->next) block->body(*block);
        return Object();
    }};
    Object both = tuple_of(
        {Object(PyCMethod_New(&entry, nullptr, nullptr, nullptr)), to_python(reinterpret_cast<int64_t>(&run_blocks))});
    return Py_IncRef(both.pointer), both.pointer;
}

extern "C" {
[[noreturn]] void __real_exit(int), __real_abort(),
    __real___assert_fail(const char*, const char*, unsigned, const char*);

void __wrap_exit(int status) { leave("called exit(%d)", status), __real_exit(status); }
void __wrap_abort() { leave("called abort()%s", ""), __real_abort(); }
void __wrap___assert_fail(const char* test, const char* file, unsigned line, const char* function) {
    leave("failed the assertion `%s` on line %u", test, line), __real___assert_fail(test, file, line, function);
}
}

}  // namespace workbench_torch

pybind11::arg::arg(const char* name) : description(workbench_torch::tuple_of({workbench_torch::to_python(name)})) {}
pybind11::arg pybind11::arg::with_default(const workbench_torch::Object& value) const {
    arg changed = *this;
    changed.description = workbench_torch::tuple_of({description[0], value});
    return changed;
}
