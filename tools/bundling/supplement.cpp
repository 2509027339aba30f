// The parts of the supplement whose originals in libstdc++.a would bring second copies of its global state.
#include <cxxabi.h>

#include <exception>
#include <ios>

namespace {

// Before GCC 13, the library leaves it to its users to construct std::cout.
const std::ios_base::Init streams;

}  // namespace

extern "C" {

void ios_base_library_init() asm("_ZSt21ios_base_library_initv");
void ios_base_library_init() {}

// The old library counts the references to an exception in exception_ptr's constructor and destructor, which are now
// inline.
void copy_exception_ptr(void** target, void* const* source) asm("_ZNSt15__exception_ptr13exception_ptrC1ERKS0_");
void destroy_exception_ptr(void** pointer) asm("_ZNSt15__exception_ptr13exception_ptrD1Ev");

void add_exception_reference(void** pointer) asm("_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv");
void add_exception_reference(void** pointer) {
  void* copy = nullptr;
  copy_exception_ptr(&copy, pointer);
}

void release_exception(void** pointer) asm("_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv");
void release_exception(void** pointer) { destroy_exception_ptr(pointer); }

void call_terminate(void* exception) noexcept asm("__cxa_call_terminate");
void call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
}
