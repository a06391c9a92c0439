// The functions that Crystal 1.6 declares in llvm/lib_llvm_ext.cr, for LLVM 14.
#include <cstring>
#include <llvm-c/Core.h>
#include <llvm/ADT/Triple.h>
#include <llvm/Analysis/ModuleSummaryAnalysis.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

// Crystal passes every handle as a plain pointer, so each parameter has its C++ type here.
using Di = DIBuilder *;
using Ir = IRBuilder<> *;
using Text = const char *;
using Flags = DINode::DIFlags;
using u32 = uint32_t;
using u64 = uint64_t;

static ArrayRef<OperandBundleDef> bundles(OperandBundleDef *one) {
  return one ? ArrayRef<OperandBundleDef>(*one) : None;
}

#define DI(name, parameters, ...) \
  extern "C" void *LLVMExtDIBuilder##name parameters { return di->__VA_ARGS__; }

DI(CreateFile, (Di di, Text file, Text folder), createFile(file, folder))
DI(CreateCompileUnit, (Di di, u32 language, Text file, Text folder, Text producer, int optimized, Text flags, u32 runtime),
   createCompileUnit(language, di->createFile(file, folder), producer, optimized, flags, runtime))
DI(CreateLexicalBlock, (Di di, DIScope *scope, DIFile *file, int line, int column),
   createLexicalBlock(scope, file, line, column))
DI(CreateLexicalBlockFile, (Di di, DIScope *scope, DIFile *file, u32 discriminator),
   createLexicalBlockFile(scope, file, discriminator))
DI(CreateBasicType, (Di di, Text name, u64 size, u64, u32 encoding), createBasicType(name, size, encoding))
DI(CreateAutoVariable, (Di di, DIScope *scope, Text name, DIFile *file, u32 line, DIType *type, int keep, Flags flags, u32 align),
   createAutoVariable(scope, name, file, line, type, keep, flags, align))
DI(CreateParameterVariable, (Di di, DIScope *scope, Text name, u32 number, DIFile *file, u32 line, DIType *type, int keep, Flags flags),
   createParameterVariable(scope, name, number, file, line, type, keep, flags))
DI(InsertDeclareAtEnd, (Di di, Value *storage, DILocalVariable *variable, DIExpression *expression, MetadataAsValue *place, BasicBlock *block),
   insertDeclare(storage, variable, expression, cast<DILocation>(place->getMetadata()), block))
DI(CreateExpression, (Di di, u64 *operations, size_t count), createExpression(makeArrayRef(operations, count)))
DI(GetOrCreateArray, (Di di, Metadata **items, size_t count), getOrCreateArray(makeArrayRef(items, count)).get())
DI(GetOrCreateTypeArray, (Di di, Metadata **items, size_t count), getOrCreateTypeArray(makeArrayRef(items, count)).get())
DI(GetOrCreateArraySubrange, (Di di, u64 low, u64 count), getOrCreateSubrange(low, count))
DI(CreateEnumerator, (Di di, Text name, int64_t value), createEnumerator(name, value))
DI(CreateEnumerationType, (Di di, DIScope *scope, Text name, DIFile *file, u32 line, u64 size, u64 align, MDTuple *items, DIType *base),
   createEnumerationType(scope, name, file, line, size, align, items, base))
DI(CreateSubroutineType, (Di di, DIFile *, MDTuple *types), createSubroutineType(types))
DI(CreateStructType, (Di di, DIScope *scope, Text name, DIFile *file, u32 line, u64 size, u64 align, Flags flags, DIType *base, MDTuple *items),
   createStructType(scope, name, file, line, size, align, flags, base, items))
DI(CreateUnionType, (Di di, DIScope *scope, Text name, DIFile *file, u32 line, u64 size, u64 align, Flags flags, MDTuple *items),
   createUnionType(scope, name, file, line, size, align, flags, items))
DI(CreateArrayType, (Di di, u64 size, u64 align, DIType *type, MDTuple *ranges), createArrayType(size, align, type, ranges))
DI(CreateMemberType, (Di di, DIScope *scope, Text name, DIFile *file, u32 line, u64 size, u64 align, u64 offset, Flags flags, DIType *type),
   createMemberType(scope, name, file, line, size, align, offset, flags, type))
DI(CreatePointerType, (Di di, DIType *target, u64 size, u64 align, Text name), createPointerType(target, size, align, None, name))
DI(CreateReplaceableCompositeType, (Di di, DIScope *scope, Text name, DIFile *file, u32 line),
   createReplaceableCompositeType(dwarf::DW_TAG_structure_type, name, scope, file, line))
DI(CreateUnspecifiedType, (Di di, Text name, size_t length), createUnspecifiedType(StringRef(name, length)))

extern "C" {

Di LLVMExtNewDIBuilder(Module *module) { return new DIBuilder(*module); }
void LLVMExtDIBuilderFinalize(Di di) { di->finalize(); }

void *LLVMExtDIBuilderCreateFunction(Di di, DIScope *scope, Text name, Text symbol, DIFile *file, u32 line,
                                     DISubroutineType *type, bool local, bool defined, u32 first_line, Flags flags,
                                     bool optimized, Function *function) {
  auto kind = DISubprogram::toSPFlags(local, defined, optimized);
  function->setSubprogram(di->createFunction(scope, name, symbol, file, line, type, first_line, flags, kind));
  return function->getSubprogram();
}

void LLVMExtDIBuilderReplaceTemporary(Di, MDNode *temporary, MDNode *final) {
  temporary->replaceAllUsesWith(final);
  MDNode::deleteTemporary(temporary);
}

void LLVMExtSetCurrentDebugLocation(Ir ir, u32 line, u32 column, MDNode *scope, MDNode *inlined_at) {
  ir->SetCurrentDebugLocation(scope ? DILocation::get(scope->getContext(), line, column, scope, inlined_at) : nullptr);
}

// The C API numbers its orderings as the C++ one does.
Value *LLVMExtBuildCmpxchg(Ir ir, Value *pointer, Value *expected, Value *desired, AtomicOrdering success, AtomicOrdering failure) {
  return ir->CreateAtomicCmpXchg(pointer, expected, desired, MaybeAlign(), success, failure);
}
void LLVMExtSetOrdering(LLVMValueRef access, LLVMAtomicOrdering ordering) { LLVMSetOrdering(access, ordering); }

Value *LLVMExtBuildCatchPad(Ir ir, Value *parent, u32 count, Value **args, Text name) {
  return ir->CreateCatchPad(parent, makeArrayRef(args, count), name);
}
Value *LLVMExtBuildCatchRet(Ir ir, CatchPadInst *pad, BasicBlock *block) { return ir->CreateCatchRet(pad, block); }
Value *LLVMExtBuildCatchSwitch(Ir ir, Value *parent, BasicBlock *block, u32 handlers, Text name) {
  return ir->CreateCatchSwitch(parent ? parent : ConstantTokenNone::get(ir->getContext()), block, handlers, name);
}
void LLVMExtAddHandler(CatchSwitchInst *choice, BasicBlock *handler) { choice->addHandler(handler); }

OperandBundleDef *LLVMExtBuildOperandBundleDef(Text name, Value **inputs, u32 count) {
  return new OperandBundleDef(name, makeArrayRef(inputs, count));
}
Value *LLVMExtBuildCall2(Ir ir, FunctionType *type, Value *callee, Value **args, u32 count, OperandBundleDef *bundle, Text name) {
  return ir->CreateCall(type, callee, makeArrayRef(args, count), bundles(bundle), name);
}
Value *LLVMExtBuildInvoke2(Ir ir, FunctionType *type, Value *callee, Value **args, u32 count, BasicBlock *next,
                           BasicBlock *unwind, OperandBundleDef *bundle, Text name) {
  return ir->CreateInvoke(type, callee, next, unwind, makeArrayRef(args, count), bundles(bundle), name);
}

void LLVMExtWriteBitcodeWithSummaryToFile(Module *module, Text path) {
  std::error_code error;
  raw_fd_ostream file(path, error, sys::fs::OF_None);
  auto summary = buildModuleSummaryIndex(*module, nullptr, nullptr);
  if (!error) WriteBitcodeToFile(*module, file, true, &summary, true);
}

char *LLVMExtNormalizeTargetTriple(Text triple) { return strdup(Triple::normalize(triple).c_str()); }
char *LLVMExtBasicBlockName(BasicBlock *block) { return block->hasName() ? strdup(block->getName().str().c_str()) : nullptr; }
void LLVMExtTargetMachineEnableGlobalIsel(TargetMachine *machine, bool enable) { machine->setGlobalISel(enable); }

LLVMAttributeRef LLVMExtCreateTypeAttribute(LLVMContextRef context, u32 kind, LLVMTypeRef type) {
  return LLVMCreateTypeAttribute(context, kind, type);
}
}
