/* Strided access, and the arguments that describe memory. Strides count elements. */
#ifndef GANTRY_KERNEL_VIEW_CUH
#define GANTRY_KERNEL_VIEW_CUH

#include "base.cuh"

namespace gantry {

constexpr long long dynamic_stride = -0x7fffffffffffffff - 1;

namespace detail {

template <long long STRIDE> struct stride_holder {
    static GANTRY_DEVICE constexpr long long stride() {
        return STRIDE;
    }
};

template <> struct stride_holder<dynamic_stride> {
    long long stride_;
    GANTRY_DEVICE long long stride() const {
        return stride_;
    }
};

} // namespace detail

/*
 * Like a pointer that moves stride() elements at a time: strided<T>(pointer, stride), or
 * strided<T, STRIDE>(pointer). Order and distance count steps, so they hold for any stride, between
 * any two that have the same stride and can reach each other.
 */
template <class T, long long STRIDE = dynamic_stride>
class strided : public detail::stride_holder<STRIDE> {
  public:
    GANTRY_DEVICE strided(T *pointer, long long stride)
        : detail::stride_holder<STRIDE>{stride}, origin_(pointer) {
    }
    GANTRY_DEVICE explicit strided(T *pointer) : origin_(pointer) {
        static_assert(STRIDE != dynamic_stride, "give a stride, here or in the type");
    }

    GANTRY_DEVICE T &operator[](long long steps) const {
        return origin_[(steps_ + steps) * this->stride()];
    }
    GANTRY_DEVICE T &operator*() const {
        return (*this)[0];
    }
    GANTRY_DEVICE T *operator->() const {
        return &(*this)[0];
    }

    GANTRY_DEVICE strided &operator+=(long long steps) {
        steps_ += steps;
        return *this;
    }
    GANTRY_DEVICE strided &operator-=(long long steps) {
        return *this += -steps;
    }
    GANTRY_DEVICE strided &operator++() {
        return *this += 1;
    }
    GANTRY_DEVICE strided &operator--() {
        return *this -= 1;
    }
    GANTRY_DEVICE strided operator++(int) {
        return ++*this - 1;
    }
    GANTRY_DEVICE strided operator--(int) {
        return --*this + 1;
    }
    friend GANTRY_DEVICE strided operator+(strided from, long long steps) {
        return from += steps;
    }
    friend GANTRY_DEVICE strided operator+(long long steps, strided from) {
        return from += steps;
    }
    friend GANTRY_DEVICE strided operator-(strided from, long long steps) {
        return from -= steps;
    }

    friend GANTRY_DEVICE long long operator-(strided a, strided b) {
        long long apart = a.origin_ - b.origin_;
        if constexpr (STRIDE != 0)
            apart = apart == 0 ? 0 : apart / a.stride();
        return apart + a.steps_ - b.steps_;
    }
    friend GANTRY_DEVICE bool operator==(strided a, strided b) {
        return a - b == 0;
    }
    friend GANTRY_DEVICE bool operator!=(strided a, strided b) {
        return a - b != 0;
    }
    friend GANTRY_DEVICE bool operator<(strided a, strided b) {
        return a - b < 0;
    }
    friend GANTRY_DEVICE bool operator<=(strided a, strided b) {
        return a - b <= 0;
    }
    friend GANTRY_DEVICE bool operator>(strided a, strided b) {
        return a - b > 0;
    }
    friend GANTRY_DEVICE bool operator>=(strided a, strided b) {
        return a - b >= 0;
    }

  private:
    /* Apart, since at stride 0 an address does not tell how far it has come. */
    T *origin_;
    long long steps_ = 0;
};

/* The `view` argument: size() elements, of which the first is at data(). */
template <class T> class view {
  public:
    GANTRY_DEVICE view(T *data, long long size, long long stride = 1)
        : data_(data), size_(size), stride_(stride) {
        static_assert(sizeof(view) == sizeof(gantry_view_arg), "the daemon fills it in");
    }
    GANTRY_DEVICE T *data() const {
        return data_;
    }
    GANTRY_DEVICE long long size() const {
        return size_;
    }
    GANTRY_DEVICE long long stride() const {
        return stride_;
    }
    GANTRY_DEVICE T &operator[](long long i) const {
        return data_[i * stride_];
    }
    GANTRY_DEVICE strided<T> begin() const {
        return {data_, stride_};
    }
    GANTRY_DEVICE strided<T> end() const {
        return begin() + size_;
    }

  private:
    T *data_;
    long long size_, stride_;
};

/* The `tensor_map` argument, a CUtensorMap. Take it as `const __grid_constant__ tensor_map`. */
struct alignas(64) tensor_map {
    unsigned char opaque[128];
};

} // namespace gantry

#endif
