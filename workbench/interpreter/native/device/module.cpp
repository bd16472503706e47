// The Device and its Modules: loading lowered code, and giving variables their memory.
#include <cstring>

#include "device/launch.h"
#include "device/table_reader.h"

namespace wb {
namespace {

enum class Record : u32 { handler = 0x57420001, variables, function, kernel };

// Part of an address, to be written into a variable's initial value.
struct Relocation {
    u64 offset;
    u32 variable;
    u64 addend;
    u32 first_byte, size;
};

struct Initializer {
    std::string bytes;
    std::vector<Relocation> relocations;
};

class LoadedModule final : public Module {
  public:
    LoadedModule(Device& device, Memory& memory) : device_(device), memory_(memory) {}

    ~LoadedModule() override {
        for (const Variable& variable : code_.variables) memory_.release(variable.memory);
    }

    void load(std::string_view table) override {
        for (TableReader reader(table); !reader.is_done();) {
            switch (static_cast<Record>(reader.word())) {
                case Record::handler:
                    read_handler(reader);
                    break;
                case Record::variables:
                    read_variables(reader);
                    break;
                case Record::function:
                    read_function(reader);
                    break;
                case Record::kernel:
                    read_kernel(reader);
                    break;
                default:
                    throw std::runtime_error("the lowered module is damaged");
            }
        }
    }

    const Kernel* kernel(std::string_view name) const override {
        const auto found = kernels_.find(name);
        return found == kernels_.end() ? nullptr : &found->second;
    }

    const Variable* variable(std::string_view name) const override {
        for (const Variable& variable : code_.variables)
            if (variable.name == name) return &variable;
        return nullptr;
    }

    void reset_variables() override {
        for (const Variable& variable : code_.variables) std::memset(variable.memory->host, 0, variable.memory->size);
        initialize_variables(0);
    }

    Outcome launch(const Kernel& kernel, const Launch& launch) override {
        return run_launch(device_, memory_, code_, static_cast<const KernelCode&>(kernel), launch);
    }

  private:
    void read_handler(TableReader& reader) {
        const u32 index = reader.word();
        const std::string library = reader.text();
        handlers_[index] = find_handler(library, reader.text());
    }

    void read_variables(TableReader& reader) {
        const size_t first = initializers_.size();
        for (u32 count = reader.word(); count > 0; --count) {
            const std::string name = reader.text();
            const bool is_constant = reader.word();
            Allocation* memory = memory_.allocate(reader.wide(), name);
            if (!memory) throw std::runtime_error("there is no memory for the variable " + name);
            memory->space = is_constant ? Space::constant : Space::global;
            memory->writable = !is_constant;
            code_.variables.push_back({name, memory});
            initializers_.push_back({reader.text(), reader.list([&] {
                                         return Relocation{reader.wide(), reader.word(), reader.wide(), reader.word(),
                                                           reader.word()};
                                     })});
        }
        initialize_variables(first);
    }

    void initialize_variables(size_t first) {
        for (size_t index = first; index < initializers_.size(); ++index) {
            std::byte* host = code_.variables[index].memory->host;
            std::memcpy(host, initializers_[index].bytes.data(), initializers_[index].bytes.size());
            for (const Relocation& each : initializers_[index].relocations) {
                const u64 part =
                    (code_.variables.at(each.variable).memory->address + each.addend) >> 8 * each.first_byte;
                std::memcpy(host + each.offset, &part, each.size);
            }
        }
    }

    void read_function(TableReader& reader) {
        auto function = std::make_unique<Function>();
        function->index = reader.word();
        function->unit = reader.word();
        function->is_kernel = reader.word();
        for (u32* size :
             {&function->frame_bytes, &function->scratch_bytes, &function->constant_bytes, &function->site_count,
              &function->unset_bytes, &function->local_bytes, &function->local_alignment})
            *size = reader.word();
        function->parameters = reader.parameters();
        function->results = reader.parameters();
        function->constants = reader.list([&] {
            return Constant{static_cast<ConstantKind>(reader.word()), reader.operand(), reader.word(), reader.wide()};
        });
        function->operands = reader.list([&] { return reader.operand(); });
        read_instructions(reader, *function);
        const Instruction* first = function->instructions.data();
        function->segments = reader.list([&] {
            return Segment{first + reader.word(), first + reader.word(), static_cast<Exit>(reader.word()),
                           reader.word(),         reader.word(),         reader.word(),
                           reader.operand(),      reader.word()};
        });
        function->targets = reader.list([&] { return reader.word(); });
        function->calls =
            reader.list([&] { return CallSite{reader.word(), reader.parameters(), reader.parameters()}; });
        if (function->index >= code_.functions.size()) code_.functions.resize(function->index + 1);
        code_.functions[function->index] = std::move(function);
    }

    void read_instructions(TableReader& reader, Function& function) {
        const Operand* operands = function.operands.data();
        for (u32 index = 0, count = reader.word(); index < count; ++index) {
            const Handler run = handlers_.at(reader.word());
            const u32 flags = reader.word();
            const u16 outputs = reader.word(), total = reader.word();
            const u32 line = reader.word(), guard = reader.word();  // 0 for none, 1 for @p and 2 for @!p
            function.instructions.push_back({guard ? run_guarded : run, operands, flags, outputs, total, index, line});
            operands += total;
            function.guards.push_back({run, guard ? *operands++ : Operand{}, guard == 2 ? all_lanes : 0});
        }
    }

    void read_kernel(TableReader& reader) {
        const std::string name = reader.text();
        KernelCode& kernel = kernels_[name];
        kernel.name = name;
        kernel.function = reader.word();
        kernel.is_serial = reader.word();
        kernel.needs_cluster = reader.word();
        kernel.parameters = reader.parameters();
        for (u32* size : {&kernel.parameter_bytes, &kernel.shared_bytes, &kernel.local_bytes, &kernel.max_threads})
            *size = reader.word();
        kernel.required_block = reader.dim3();
        kernel.required_cluster = reader.dim3();
        kernel.shared = reader.list([&] {
            return SharedVariable{reader.text(), reader.word(), reader.word(), reader.word(), reader.word() != 0};
        });
    }

    Device& device_;
    Memory& memory_;
    Code code_;
    std::map<u32, Handler> handlers_;
    std::vector<Initializer> initializers_;
    std::map<std::string, KernelCode, std::less<>> kernels_;
};

class HostDevice final : public Device {
  public:
    std::unique_ptr<Module> new_module() override { return std::make_unique<LoadedModule>(*this, memory_); }
    Allocation* allocate(u64 size, std::string name, bool host_visible) override {
        return memory_.allocate(size, std::move(name), host_visible);
    }
    Allocation* map(void* host, u64 size, u64 address, std::string name) override {
        return memory_.map(host, size, address, std::move(name));
    }
    void release(Allocation* allocation) override { memory_.release(allocation); }

  private:
    Memory memory_;
};

}  // namespace

std::unique_ptr<Device> Device::create() { return std::make_unique<HostDevice>(); }

}  // namespace wb
