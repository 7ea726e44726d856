/* What loops run over: size() items, each found by its position from 0. */
#ifndef GANTRY_KERNEL_RANGE_CUH
#define GANTRY_KERNEL_RANGE_CUH

#include "base.cuh"

namespace gantry {

/* The integers start, start + step and so on, short of stop: none at step 0, and under 2^63. */
class range {
  public:
    GANTRY_DEVICE range(long long stop) : range(0, stop) {
    }
    /* The arithmetic is unsigned, so that the ends can be any distance apart. */
    GANTRY_DEVICE range(long long start, long long stop, long long step = 1)
        : start_(start), step_(step), size_(0) {
        if (step > 0 && start < stop)
            size_ = (stop - start_ - 1) / step_ + 1;
        else if (step < 0 && start > stop)
            size_ = (start_ - stop - 1) / -step_ + 1;
    }
    GANTRY_DEVICE long long size() const {
        return size_;
    }
    GANTRY_DEVICE long long operator[](long long position) const {
        return start_ + position * step_;
    }
    /* Up to `count` items from `position`, which is at most size(). */
    GANTRY_DEVICE range slice(long long position, long long count) const {
        range part = *this;
        part.start_ = (*this)[position];
        part.size_ = size_ - position < (detail::u64)count ? size_ - position : count;
        return part;
    }

  private:
    detail::u64 start_, step_, size_;
};

/* A range cut into ranges of `length` items, of which the last may have fewer. */
class tiles {
  public:
    GANTRY_DEVICE tiles(range whole, long long length) : whole_(whole), length_(length) {
    }
    GANTRY_DEVICE long long size() const {
        return length_ > 0 ? range(0, whole_.size(), length_).size() : 0;
    }
    GANTRY_DEVICE range operator[](long long position) const {
        return whole_.slice(position * length_, length_);
    }

  private:
    range whole_;
    long long length_;
};

} // namespace gantry

#endif
