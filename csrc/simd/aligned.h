// Containers for what the kernels read.
#pragma once

#include <new>
#include <vector>

namespace decursus {

// Vectors that straddle cache lines cost two accesses each.
template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};
  LineAllocator() = default;
  template <class Other>
  LineAllocator(const LineAllocator<Other>&) {}
  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* block, size_t) { ::operator delete(block, kLine); }
  bool operator==(const LineAllocator&) const { return true; }
};
using AlignedDoubles = std::vector<double, LineAllocator<double>>;
using AlignedFloats = std::vector<float, LineAllocator<float>>;

}  // namespace decursus
