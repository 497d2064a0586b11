// The OpenCL C types and builtins that the timed kernels use, in CUDA C++.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define COMPONENT(vector, dimension) ((size_t)((dimension) == 0 ? vector.x : (dimension) == 1 ? vector.y : vector.z))
#define get_local_id(dimension) COMPONENT(threadIdx, dimension)
#define get_group_id(dimension) COMPONENT(blockIdx, dimension)
#define get_global_id(dimension) (get_group_id(dimension) * COMPONENT(blockDim, dimension) + get_local_id(dimension))
#define barrier(flags) __syncthreads()
#define atomic_add atomicAdd
#define atomic_or atomicOr
#define fmin fminf
#define fmax fmaxf

template <class T> struct alignas(16) Vector3 {
  T x, y, z;
  Vector3() = default;
  __device__ Vector3(T value) : x(value), y(value), z(value) {}
  __device__ Vector3(T x, T y, T z) : x(x), y(y), z(z) {}
#define OPERATOR(op) \
  __device__ friend Vector3 operator op(Vector3 a, Vector3 b) { return {a.x op b.x, a.y op b.y, a.z op b.z}; } \
  __device__ void operator op##=(Vector3 b) { *this = *this op b; }
  OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/)
};
#define float3 Vector3<float>
#define int3 Vector3<int>

__device__ inline int3 operator%(int3 a, int3 b) { return {a.x % b.x, a.y % b.y, a.z % b.z}; }
__device__ inline int3 min(int3 a, int3 b) { return {min(a.x, b.x), min(a.y, b.y), min(a.z, b.z)}; }
__device__ inline int3 convert_int3(float3 a) { return {(int)a.x, (int)a.y, (int)a.z}; }
__device__ inline float3 rint(float3 a) { return {rintf(a.x), rintf(a.y), rintf(a.z)}; }
__device__ inline float3 floor(float3 a) { return {floorf(a.x), floorf(a.y), floorf(a.z)}; }
__device__ inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ inline float length(float3 a) { return sqrtf(dot(a, a)); }
__device__ inline float clamp(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
__device__ inline float3 cross(float3 a, float3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
