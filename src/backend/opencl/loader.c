/* Every OpenCL 3.0 entry point, forwarded to the system's loader, which is opened on first use.
 * Without a loader, calls fail as they do without a driver.
 *
 * This library shadows the real one for the whole link, so it covers functions that ndfuse never
 * calls. Symbols are weak so that a real definition wins, and hidden so that shared libraries in
 * the same process bind to the real loader.
 *
 * OpenCL functions take at most 14 arguments, all integers or pointers, and on Linux the caller
 * owns the argument area. So one signature forwards them all; surplus words are never used. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

#define NO_PLATFORM (-1001)
#define EXPORT __attribute__((weak, visibility("hidden")))
#define PARAMETERS \
    word a1, word a2, word a3, word a4, word a5, word a6, word a7, word a8, word a9, word a10, \
    word a11, word a12, word a13, word a14, word a15, word a16
#define ARGUMENTS a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16

/* Sixteen words leave room for 64-bit flags on 32-bit targets. */
typedef uintptr_t word;
typedef word (*entry)(PARAMETERS);

static void *loader;

static void open_loader(void) {
    loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!loader) loader = dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
}

static entry find(entry *cache, const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    entry function = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (function) return function;
    pthread_once(&once, open_loader);
    if (loader) function = (entry)dlsym(loader, name);
    __atomic_store_n(cache, function, __ATOMIC_RELEASE);
    return function;
}

#define FORWARD(name, otherwise)                  \
    EXPORT word name(PARAMETERS) {                \
        static entry cache;                       \
        entry function = find(&cache, #name);     \
        if (function) return function(ARGUMENTS); \
        otherwise;                                \
    }

/* Returns a status. */
#define STATUS(name) FORWARD(name, return (word)NO_PLATFORM)
/* Returns a pointer, and its status through argument number `n`. */
#define OBJECT(name, n) \
    FORWARD(name, if (sizeof(word) == 8 && a##n) *(int32_t *)a##n = NO_PLATFORM; return 0)

FORWARD(clGetPlatformIDs, if (a3) *(uint32_t *)a3 = 0; return (word)NO_PLATFORM)
FORWARD(clGetExtensionFunctionAddress, return 0)
FORWARD(clGetExtensionFunctionAddressForPlatform, return 0)
FORWARD(clSVMAlloc, return 0)

OBJECT(clCloneKernel, 2) OBJECT(clCreateBuffer, 5) OBJECT(clCreateBufferWithProperties, 6)
OBJECT(clCreateCommandQueue, 4) OBJECT(clCreateCommandQueueWithProperties, 4) OBJECT(clCreateContext, 6)
OBJECT(clCreateContextFromType, 5) OBJECT(clCreateFromGLBuffer, 4) OBJECT(clCreateFromGLRenderbuffer, 4)
OBJECT(clCreateFromGLTexture, 6) OBJECT(clCreateFromGLTexture2D, 6) OBJECT(clCreateFromGLTexture3D, 6)
OBJECT(clCreateImage, 6) OBJECT(clCreateImage2D, 8) OBJECT(clCreateImage3D, 10)
OBJECT(clCreateImageWithProperties, 7) OBJECT(clCreateKernel, 3) OBJECT(clCreatePipe, 6)
OBJECT(clCreateProgramWithBinary, 7) OBJECT(clCreateProgramWithBuiltInKernels, 5)
OBJECT(clCreateProgramWithIL, 4) OBJECT(clCreateProgramWithSource, 5) OBJECT(clCreateSampler, 5)
OBJECT(clCreateSamplerWithProperties, 3) OBJECT(clCreateSubBuffer, 5) OBJECT(clCreateUserEvent, 2)
OBJECT(clEnqueueMapBuffer, 10) OBJECT(clEnqueueMapImage, 12) OBJECT(clLinkProgram, 9)

STATUS(clBuildProgram) STATUS(clCompileProgram) STATUS(clCreateKernelsInProgram)
STATUS(clCreateSubDevices) STATUS(clEnqueueAcquireGLObjects) STATUS(clEnqueueBarrier)
STATUS(clEnqueueBarrierWithWaitList) STATUS(clEnqueueCopyBuffer) STATUS(clEnqueueCopyBufferRect)
STATUS(clEnqueueCopyBufferToImage) STATUS(clEnqueueCopyImage) STATUS(clEnqueueCopyImageToBuffer)
STATUS(clEnqueueFillBuffer) STATUS(clEnqueueFillImage) STATUS(clEnqueueMarker)
STATUS(clEnqueueMarkerWithWaitList) STATUS(clEnqueueMigrateMemObjects) STATUS(clEnqueueNDRangeKernel)
STATUS(clEnqueueNativeKernel) STATUS(clEnqueueReadBuffer) STATUS(clEnqueueReadBufferRect)
STATUS(clEnqueueReadImage) STATUS(clEnqueueReleaseGLObjects) STATUS(clEnqueueSVMFree)
STATUS(clEnqueueSVMMap) STATUS(clEnqueueSVMMemFill) STATUS(clEnqueueSVMMemcpy)
STATUS(clEnqueueSVMMigrateMem) STATUS(clEnqueueSVMUnmap) STATUS(clEnqueueTask)
STATUS(clEnqueueUnmapMemObject) STATUS(clEnqueueWaitForEvents) STATUS(clEnqueueWriteBuffer)
STATUS(clEnqueueWriteBufferRect) STATUS(clEnqueueWriteImage) STATUS(clFinish) STATUS(clFlush)
STATUS(clGetCommandQueueInfo) STATUS(clGetContextInfo) STATUS(clGetDeviceAndHostTimer)
STATUS(clGetDeviceIDs) STATUS(clGetDeviceInfo) STATUS(clGetEventInfo) STATUS(clGetEventProfilingInfo)
STATUS(clGetGLContextInfoKHR) STATUS(clGetGLObjectInfo) STATUS(clGetGLTextureInfo) STATUS(clGetHostTimer)
STATUS(clGetImageInfo) STATUS(clGetKernelArgInfo) STATUS(clGetKernelInfo) STATUS(clGetKernelSubGroupInfo)
STATUS(clGetKernelWorkGroupInfo) STATUS(clGetMemObjectInfo) STATUS(clGetPipeInfo)
STATUS(clGetPlatformInfo) STATUS(clGetProgramBuildInfo) STATUS(clGetProgramInfo) STATUS(clGetSamplerInfo)
STATUS(clGetSupportedImageFormats) STATUS(clReleaseCommandQueue) STATUS(clReleaseContext)
STATUS(clReleaseDevice) STATUS(clReleaseEvent) STATUS(clReleaseKernel) STATUS(clReleaseMemObject)
STATUS(clReleaseProgram) STATUS(clReleaseSampler) STATUS(clRetainCommandQueue) STATUS(clRetainContext)
STATUS(clRetainDevice) STATUS(clRetainEvent) STATUS(clRetainKernel) STATUS(clRetainMemObject)
STATUS(clRetainProgram) STATUS(clRetainSampler) STATUS(clSVMFree) STATUS(clSetCommandQueueProperty)
STATUS(clSetContextDestructorCallback) STATUS(clSetDefaultDeviceCommandQueue) STATUS(clSetEventCallback)
STATUS(clSetKernelArg) STATUS(clSetKernelArgSVMPointer) STATUS(clSetKernelExecInfo)
STATUS(clSetMemObjectDestructorCallback) STATUS(clSetProgramReleaseCallback)
STATUS(clSetProgramSpecializationConstant) STATUS(clSetUserEventStatus) STATUS(clUnloadCompiler)
STATUS(clUnloadPlatformCompiler) STATUS(clWaitForEvents)
